# glmnet's coefficients at a tight threshold, for the penalised fits.
source("tests/reference/common.R")
suppressMessages(library(glmnet))

diabetes <- read_dataset("diabetes")
diabetes$w <- 1 + seq_len(nrow(diabetes)) %% 3
diabetes$high <- as.numeric(diabetes$y > 140)
sets <- list(
  diabetes = diabetes, nodal = read_dataset("nodal"), penguins = na.omit(read_dataset("penguins")),
  wide = read_dataset("diabetes64")[1:40, ]
)
ten <- "age + sex + bmi + map + tc + ldl + hdl + tch + ltg + glu"
tight <- list(thresh = 1e-22, maxit = 1e8)

case <- function(data, formula, lam, alpha = 1, family = "gaussian", weights = FALSE,
                 standardize = TRUE, factors = NULL) {
  frame <- model.frame(as.formula(formula), sets[[data]])
  intercept <- attr(terms(frame), "intercept") == 1
  x <- model.matrix(terms(frame), frame)
  if (intercept) x <- x[, -1]
  y <- model.response(frame)
  w <- if (weights) sets[[data]]$w else rep(1, nrow(x))
  penalty <- if (is.null(factors)) rep(1, ncol(x)) else factors
  # glmnet rescales the factors to mean 1, and divides the Gaussian ridge part by sd(y).
  spread <- if (family == "gaussian") sqrt(weighted.mean((y - weighted.mean(y, w))^2, w)) else 1
  l1 <- alpha * mean(penalty)
  l2 <- (1 - alpha) * mean(penalty) * spread
  fit <- glmnet(x, y,
    family = family, weights = w, offset = model.offset(frame), alpha = l1 / (l1 + l2),
    lambda = lam * (l1 + l2), standardize = standardize, intercept = intercept,
    penalty.factor = penalty, control = tight
  )
  coefs <- t(as.matrix(coef(fit)))
  list(
    data = data, formula = formula, lam = lam, alpha = alpha, family = family, weights = weights,
    standardize = standardize, factors = factors, coef = unname(if (intercept) coefs else coefs[, -1])
  )
}

gaussian_y <- paste("y ~", ten)
binary_y <- paste("high ~", ten)
counts_y <- paste("y ~", ten, "+ offset(log(w))")
uneven <- c(0, 2, 0.5, 1, 1, 3, 1, 0, 1, 1)
cases <- list(
  lasso = case("diabetes", gaussian_y, c(20, 3, 0.5, 0.01)),
  net = case("diabetes", gaussian_y, c(20, 1, 0.01), alpha = 0.4, weights = TRUE),
  ridge = case("diabetes", gaussian_y, c(20, 1, 0.01), alpha = 0, weights = TRUE),
  raw = case("diabetes", gaussian_y, c(100, 5, 0.1), standardize = FALSE),
  raw_net = case("diabetes", gaussian_y, c(100, 5, 0.1), alpha = 0.5, standardize = FALSE),
  factors = case("diabetes", gaussian_y, c(20, 3, 0.1), factors = uneven),
  offset = case("diabetes", paste(gaussian_y, "+ offset(10 * w)"), c(20, 3, 0.1)),
  origin = case("diabetes", paste(gaussian_y, "- 1"), c(20, 3, 0.1)),
  wide = case("wide", "y ~ .", c(20, 5, 1)),
  wide_net = case("wide", "y ~ .", c(20, 5, 1), alpha = 0.3),
  dummies = case("penguins", "body_mass_g ~ species + island + sex * bill_depth_mm", c(100, 10, 1)),
  logistic = case("nodal", "r ~ .", c(0.1, 0.03, 0.001), family = "binomial"),
  logistic_net = case("diabetes", binary_y, c(0.1, 0.01, 0.001), 0.5, "binomial", TRUE, factors = uneven),
  logistic_ridge = case("diabetes", binary_y, c(1, 0.1, 0.001), 0, "binomial"),
  poisson = case("diabetes", counts_y, c(10, 1, 0.1), 1, "poisson", TRUE),
  poisson_ridge = case("diabetes", counts_y, c(100, 1), 0, "poisson", standardize = FALSE)
)

x <- as.matrix(diabetes[strsplit(ten, " + ", fixed = TRUE)[[1]]])
folds <- seq_len(nrow(x)) %% 5 + 1
tuning <- function(y, family, ...) {
  lam <- max(glmnet(x, y, family = family)$lambda) * 10^seq(0, -3, length.out = 30)
  cv <- cv.glmnet(x, y, family = family, foldid = folds, lambda = lam, control = tight, ...)
  list(lam = lam, error = cv$cvm, se = cv$cvsd, min = cv$lambda.min, one_se = cv$lambda.1se)
}

write_reference("penalties", list(
  cases = cases,
  tuning = list(gaussian = tuning(diabetes$y, "gaussian"), binomial = tuning(diabetes$high, "binomial"))
), "glmnet")
