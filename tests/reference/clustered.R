# CR2 covariances, Satterthwaite degrees of freedom and Hotelling tests, from clubSandwich.
source("tests/reference/common.R")
library(clubSandwich)
set.seed(1)
g <- sample(rep(1:14, c(1, 1, 2, 3, 3, 3, 4, 5, 5, 6, 8, 9, 15, 25)))
n <- length(g)
data <- data.frame(g, x = round(rnorm(n) + rnorm(14)[g], 2), f = sample(c("a", "b", "c"), n, TRUE))
data$w <- round(runif(n, 0.2, 4), 2)
data$y <- round(data$x / 2 + rnorm(14)[g] + rnorm(n), 2)
data$count <- rpois(n, exp(1 + data$y / 3))

describe <- function(fit) {
  V <- vcovCR(fit, g, "CR2")
  tests <- coef_test(fit, V)
  ends <- conf_int(fit, V)
  joint <- Wald_test(fit, constrain_zero(3:4), V)
  mean <- Wald_test(fit, rbind(replace(0 * tests$SE, 1:3, c(1, 2, 1))), V)
  margin <- qt(0.975, mean$df_denom) / sqrt(mean$Fstat)
  list(
    vcov = unname(as.matrix(V))[1:4, 1:4], df = tests$df_Satt[1:4], p = tests$p_Satt[1:4],
    confint = cbind(ends$CI_L, ends$CI_U)[1:4, ], f = c(joint$Fstat, joint$df_denom, joint$p_val),
    overall = Wald_test(fit, constrain_zero(2:4), V)$Fstat,
    mean = sort(sum(tests$beta[1:3] * c(1, 2, 1)) * (1 + c(-margin, margin)))
  )
}
# A glm is adjusted as the least-squares problem of its last iteration.
counts <- converged_glm(count ~ x + f, poisson, data)
roots <- sqrt(counts$weights)
working <- roots * (counts$linear.predictors + residuals(counts, "working"))
write_reference("clustered", list(
  data = data,
  plain = describe(lm(y ~ x + f, data)),
  weighted = describe(lm(y ~ x + f, data, weights = w)),
  within = describe(lm(y ~ x + f + factor(g), data)),
  weighted_within = describe(lm(y ~ x + f + factor(g), data, weights = w)),
  poisson = describe(lm(working ~ 0 + I(roots * model.matrix(counts))))
), "clubSandwich")
