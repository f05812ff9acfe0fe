# Tweedie fits by statmod, and their likelihoods and powers by the tweedie package.
source("tests/reference/common.R")
library(statmod)
library(tweedie)
set.seed(1)
n <- 120
data <- data.frame(
  a = round(runif(n), 2), b = round(runif(n), 2), g = sample(c("p", "q", "r"), n, TRUE),
  w = round(runif(n, 0.5, 3), 1), o = round(runif(n, 0, 0.03), 3)
)
mu <- exp(0.3 + data$a + 0.4 * (data$g == "q"))
data$y <- signif(rtweedie(n, mu = mu, phi = 2.5 / data$w, power = 1.4), 5)
data$positive <- signif(rgamma(n, 8, 8 / mu), 5)

fit_at <- function(response, power, link, weighted) {
  formula <- paste(response, "~ a + b + g", if (weighted) "+ offset(o)")
  data$w <- if (weighted) data$w else 1
  family <- tweedie(var.power = power, link.power = link)
  level <- family$linkfun(mean(data[[response]]))
  converged_glm(as.formula(formula), family, data, weights = w, start = c(level, 0, 0, 0, 0))
}

# The likelihood at its best dispersion, which a row's weight divides.
maximised <- function(fit, power) {
  at <- function(log_phi) {
    phi <- exp(log_phi) / weights(fit)
    sum(log(dtweedie(fit$y, mu = fitted(fit), phi = phi, power = power)))
  }
  grid <- log(deviance(fit) / n) + seq(-3, 1, 0.05)
  best <- optimize(at, grid[which.max(sapply(grid, at))] + c(-0.05, 0.05), maximum = TRUE, tol = 1e-9)
  list(logLik = best$objective, phi = exp(best$maximum))
}

cases <- rbind(
  expand.grid(response = "y", power = c(0, 0.5, 1, 1.1, 1.5, 1.9), link = 0),
  expand.grid(response = "y", power = c(0, 1, 1.4), link = c(0.5, 1, 1 / 3)),
  expand.grid(response = "positive", power = c(-1, 1.2, 1.99, 2, 2.5, 3, 4), link = c(0, 0.5, 1)),
  expand.grid(response = "positive", power = c(1.5, 2, 3), link = c(-0.5, -1))
)
fits <- lapply(seq_len(nrow(cases)), function(i) {
  case <- c(as.list(cases[i, ]), weighted = i %% 2 == 0)
  case$response <- as.character(case$response)
  fit <- do.call(fit_at, case)
  c(case, list(
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), deviance = deviance(fit),
    null_deviance = fit$null.deviance, dispersion = summary(fit)$dispersion
  ), if (case$power > 1 && case$power < 2) maximised(fit, case$power))
})

profiled <- lapply(c(FALSE, TRUE), function(weighted) {
  at <- function(power) maximised(fit_at("y", power, 0, weighted), power)$logLik
  best <- optimize(at, c(1.1, 1.9), maximum = TRUE, tol = 1e-8)
  fit <- fit_at("y", best$maximum, 0, weighted)
  list(
    weighted = weighted, power = best$maximum, logLik = best$objective, coef = unname(coef(fit)),
    se = unname(sqrt(diag(vcov(fit)))), deviance = deviance(fit), null_deviance = fit$null.deviance
  )
})

profile <- tweedie.profile(y ~ a + b + g, seq(1.2, 1.7, 0.05), data = data, do.ci = FALSE)
fixed <- fit_at("y", 1.5, 0, FALSE)
write_reference("tweedie", list(
  data = data, fits = fits, profiled = profiled, profile_power = profile$p.max,
  # With a dispersion given, AICtweedie does not count it as a parameter.
  AIC = AICtweedie(fixed, dispersion = maximised(fixed, 1.5)$phi) + 2
), c("statmod", "tweedie"))
