# MASS's negative binomial fits, tests and searches, on simulated counts that are stored too.
source("tests/reference/common.R")
library(MASS)

set.seed(13)
n <- 240
d <- data.frame(round(matrix(rnorm(4 * n), n, dimnames = list(NULL, c("a", "b", "c", "e"))), 2))
d$g <- factor(sample(c("u", "v", "w"), n, TRUE))
d$h <- factor(sample(c("p", "q"), n, TRUE))
d$t <- sample(1:5, n, TRUE)
d$w <- sample(c(0.5, 1, 2), n, TRUE)
mu <- with(d, exp(1.2 + 0.5 * a + 0.15 * b + 0.5 * (g == "v") + 0.35 * a * (h == "q")))
d$tiny <- rnbinom(n, 0.03, mu = mu)
d$small <- rnbinom(n, 0.4, mu = mu)
d$y <- rnbinom(n, 2, mu = mu)
d$large <- rnbinom(n, 100, mu = 10 * mu)
d$huge <- rnbinom(n, 5000, mu = 2000 * mu)
d$none <- rbinom(n, ceiling(2 * mu), mu / ceiling(2 * mu))
d$events <- rnbinom(n, 1.5, mu = mu * d$t)
d$level <- rnbinom(n, 4, mu = 12 + 2 * d$a + 3 * (d$g == "v"))
tight <- glm.control(epsilon = 1e-11, maxit = 40)

# Calls hold their own values, since stepAIC evaluates them again.
call_of <- function(name, case, ...) {
  weights <- if (!is.null(case$weights)) list(weights = as.name(case$weights))
  as.call(c(list(as.name(name), as.formula(case$formula), data = quote(d)), weights, list(...)))
}

# glm.nb takes its errors from the iteration before the last, so it is repeated from its solution.
settled <- function(case) {
  link <- if (is.null(case$link)) "log" else case$link
  fit <- eval(call_of("glm.nb", case, link = as.name(link), control = tight))
  for (again in 1:3) {
    start <- coef(fit)
    fit <- eval(call_of("glm.nb", case,
      link = as.name(link), control = tight, init.theta = fit$theta, start = start
    ))
  }
  fit
}

described <- function(case, fit) {
  c(case, list(
    coef = I(coef(fit)), se = I(summary(fit, dispersion = 1)$coefficients[, 2]),
    logLik = c(logLik(fit)), df = attr(logLik(fit), "df"), AIC = AIC(fit), BIC = BIC(fit),
    deviance = deviance(fit), null_deviance = fit$null.deviance,
    cooks = head(cooks.distance(fit, dispersion = 1), 5)
  ))
}

estimated <- lapply(list(
  list(formula = "tiny ~ a + g"),
  list(formula = "small ~ a + b + g"),
  list(formula = "y ~ a * h + b + g"),
  list(formula = "large ~ a * h + b + g"),
  list(formula = "huge ~ a * h + b + g"),
  list(formula = "y ~ 1"),
  list(formula = "y ~ a + g - 1"),
  list(formula = "events ~ a + g + offset(log(t))", weights = "w"),
  list(formula = "level ~ a + g", link = "sqrt"),
  list(formula = "level ~ a + g", link = "identity")
), function(case) {
  fit <- suppressWarnings(settled(case))
  # glm.nb stops theta at a step of 1e-4, and takes SE.theta from before that step.
  theta <- theta.ml(fit$y, fitted(fit),
    weights = fit$prior.weights, limit = 100, eps = 1e-8 * fit$theta
  )
  c(described(case, fit), list(theta = c(theta), theta_se = attr(theta, "SE")))
})

fixed <- lapply(list(
  list(formula = "y ~ a * h + g", theta = 0.05, link = "log"),
  list(formula = "events ~ a + g + offset(log(t))", weights = "w", theta = 1, link = "log"),
  list(formula = "level ~ a + g", theta = 300, link = "sqrt")
), function(case) {
  family <- call("negative.binomial", case$theta, case$link)
  described(case, eval(call_of("converged_glm", case, family = family)))
})

# With no overdispersion glm.nb runs out of iterations on its way to the Poisson fit.
none <- list(formula = "none ~ a * h + b + g")
none <- c(
  described(none, eval(call_of("converged_glm", none, family = quote(poisson)))),
  list(theta_reached = suppressWarnings(eval(call_of("glm.nb", none)))$theta)
)

nested <- c("y ~ a", "y ~ a + g", "y ~ a * h + b + g")
fits <- lapply(nested, function(formula) settled(list(formula = formula)))
between <- do.call(anova, fits)
largest <- glm.nb(y ~ a * h + b + g, d, control = tight)
dropped <- dropterm(largest, test = "Chisq")
tests <- list(
  formulas = nested, LR = between[["LR stat."]], p = between[["Pr(Chi)"]],
  sequential = suppressWarnings(anova(largest))[["Resid. Dev"]],
  dropped = list(terms = rownames(dropped), AIC = dropped$AIC, LRT = dropped$LRT),
  confint = suppressMessages(confint(largest))
)

everything <- "~ (a + b + g + h)^2 + c + e"
searches <- lapply(list(
  list(formula = "y ~ (a + b + g + h)^2 + c + e", direction = "backward"),
  list(formula = "y ~ 1", scope = everything, direction = "forward"),
  list(formula = "y ~ c + e + b:g + b + g", scope = everything, direction = "both"),
  list(formula = "tiny ~ a + b + c + e + g + h", direction = "backward"),
  list(formula = "small ~ c + h", scope = everything, direction = "both", k = log(n)),
  list(formula = "large ~ e", scope = everything, direction = "both"),
  list(
    formula = "events ~ c + e + offset(log(t))", weights = "w", scope = everything,
    direction = "both"
  )
), function(case) {
  start <- eval(call_of("glm.nb", case, control = quote(glm.control(1e-10, 40))))
  options <- list(start, direction = case$direction, k = if (is.null(case$k)) 2 else case$k)
  if (!is.null(case$scope)) options$scope <- as.formula(case$scope)
  chosen <- suppressWarnings(do.call(stepAIC, c(options, trace = 0)))
  path <- chosen$anova
  c(case, list(
    steps = I(as.character(path$Step)), AIC = I(path$AIC), deviance = I(path[["Resid. Dev"]]),
    theta = chosen$theta
  ))
})

write_reference("negative_binomial", list(
  data = d, estimated = estimated, fixed = fixed, none = none, tests = tests, searches = searches
), "MASS")
