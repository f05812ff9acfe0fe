# boot::cv.glm, with the folds that it drew.
source("tests/reference/cases.R")
set.seed(4)

penguins <- na.omit(penguins)
rownames(penguins) <- NULL

row_losses <- function(loss, family) {
  switch(loss,
    squared = function(y, mu) (y - mu)^2,
    absolute = function(y, mu) abs(y - mu),
    deviance = function(y, mu) family$dev.resids(y, mu, rep(1, length(y))),
    misclassification = function(y, mu) abs(y - mu) > 0.5
  )
}

describe <- function(case, K, loss) {
  data <- get(case$data)
  fit <- fit_case(modifyList(list(family = "gaussian"), case))
  fit$call$control <- quote(glm.control(epsilon = 1e-15, maxit = 100))
  losses <- row_losses(loss, family(fit))
  # The cost function sees each fold's rows by name, which gives the folds away.
  folds <- integer(nrow(data))
  cost <- function(y, mu) {
    if (length(mu) < nrow(data)) folds[as.integer(names(mu))] <<- max(folds) + 1L
    mean(losses(y, mu))
  }
  delta <- suppressWarnings(boot::cv.glm(data, fit, cost, if (is.na(K)) nrow(data) else K)$delta)
  list(case = case, loss = loss, folds = if (!is.na(K)) folds, delta = delta)
}

run <- function(cases, losses) {
  grid <- expand.grid(case = seq_along(cases), K = c(7, NA), loss = losses, stringsAsFactors = FALSE)
  Map(describe, cases[grid$case], grid$K, grid$loss)
}

write_reference("cv_glm", packages = "boot", c(
  run(list(
    case("y ~ .", "diabetes"),
    case("cholesterol.decrease ~ poly(compliance, 3)", "cholesterol"),
    case("body_mass_g ~ species * sex + scale(bill_length_mm)", "penguins"),
    case("y ~ x * a + offset(z)"),
    case("y ~ 0 + x + b", family = "gaussian")
  ), c("squared", "absolute", "deviance")),
  # The span of these columns depends on the training rows.
  run(list(
    case("y.yesterday ~ bs(x, df = 6)", "yesterday"),
    case("y.yesterday ~ ns(x, 4)", "yesterday"),
    case("y.yesterday ~ 0 + poly(x, 3)", "yesterday"),
    case("y.yesterday ~ 0 + scale(x)", "yesterday"),
    case("y ~ z + poly(x, 2):w"),
    case("y ~ scale(x):scale(z)")
  ), "squared"),
  run(list(
    case("r ~ stage + xray + acid", "nodal", "binomial"),
    case("r ~ aged + xray", "nodal", "binomial", "probit"),
    case("l ~ x + a", family = "binomial")
  ), c("squared", "absolute", "deviance", "misclassification")),
  run(list(
    case("event ~ ns(x, 2) + b", family = "binomial"),
    case("count ~ poly(x, 2) + a + offset(log(w))", family = "poisson"),
    case("time ~ x + o", family = "Gamma", link = "log")
  ), c("squared", "deviance"))
))
