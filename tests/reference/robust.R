# Standard errors of the coefficients that a lone row, or a level without events, leaves alone.
# Those rows say nothing about the other coefficients, so R fits the data without them.
source("tests/reference/common.R")
set.seed(1)
data <- data.frame(g = rep(c("a", "b", "c", "none"), each = 8), x = round(rnorm(32), 2))
data$y <- round(data$x + rnorm(32, sd = 1:4), 2)
data$count <- rpois(32, exp(1 + data$x / 2)) * (data$g != "none")
data$sick <- rbinom(32, 1, 0.5) * (data$g != "none")
rest <- data[data$g != "none", ]
errors <- function(fit) {
  types <- c("HC0", "HC1", "HC2", "HC3")
  robust <- sapply(types, function(type) sandwich::vcovHC(fit, type), simplify = FALSE)
  lapply(c(list(model = vcov(fit)), robust), function(matrix) unname(sqrt(diag(matrix))))
}
# One level with a constant response leaves the covariance of the contrasts regular.
constant <- lm(count ~ g, data)
write_reference("robust", list(
  data = data,
  gaussian = errors(lm(y ~ x + g, rest)),
  poisson = errors(converged_glm(count ~ x + g, poisson, rest)),
  binomial = errors(converged_glm(sick ~ x + g, binomial, rest)),
  F = car::linearHypothesis(constant, c("gb", "gc", "gnone"), vcov. = sandwich::vcovHC)$F[2]
), c("sandwich", "car"))
