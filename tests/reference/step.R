# The paths that step() takes.
source("tests/reference/cases.R")
set.seed(3)

bounds <- function(lower, upper) list(lower = lower, upper = upper)
everything64 <- paste("~", paste(names(diabetes64)[-1], collapse = " + "))
chosen <- list(
  case("y ~ .", "diabetes"),
  case("y ~ .", "diabetes", scope = "~ .^2", k = log(442)),
  case("y ~ .", "diabetes", scope = "~ .^2"),
  case("y ~ .", "diabetes64"),
  case("y ~ 1", "diabetes64", scope = everything64, direction = "forward", k = log(442)),
  case("y ~ 1", "diabetes64", scope = everything64, k = 1),
  case("y ~ age", "diabetes", scope = "~ poly(bmi, 2) + ns(ltg, 3) + factor(sex) * map + age"),
  case("r ~ .", "nodal", "binomial"),
  case("r ~ 1", "nodal", "binomial", scope = "~ aged + stage + grade + xray + acid"),
  case("I(y > 140) ~ .", "diabetes", "binomial", scope = "~ .^2", k = log(442)),
  case("y ~ .", "diabetes", "Gamma", "log", weights = "age"),
  case("body_mass_g ~ .", "penguins", scope = "~ .^2", k = 4),
  case("body_mass_g ~ species * island * bill_depth_mm", "penguins"),
  case("y ~ b", scope = "~ w * z + x * b + a"),
  case("y ~ a + l + x + z", steps = 1),
  case("y ~ a + l + x + z", k = 1000),
  case("y ~ p + k + x", direction = "both"),
  case("y ~ p + k + x", scope = list(lower = "~ p")),
  case("y ~ p + k", scope = list(upper = "~ . + x * b")),
  case("y ~ p + a", scope = bounds("~ .", "~ . + z:w + x")),
  case("y ~ p * k + x + a", scope = bounds("~ p * k + a", "~ . + z")),
  # Terms that add no rank
  case("y ~ x + I(2 * x) + z + I(x + z) + a + p"),
  case("y ~ x + I(2 * x) + z + p", scope = "~ . + a", direction = "forward"),
  case("y ~ x", scope = "~ x + I(2 * x) + z + p", k = 0),
  case("y ~ k + factor(k) + x"),
  case("y ~ a + I(a == 'top') + x"),
  case("event ~ x + I(2 * x) + a + p", family = "binomial"),
  # No intercept
  case("y ~ 0 + x + z + p + k"),
  case("y ~ 0 + p", scope = "~ x + z + p + w"),
  case("y ~ 0 + p + k", k = 50),
  case("time ~ 0 + a + x + p"),
  case("y ~ l * a + b * x + z + offset(p) - 1"),
  # Starts and scopes without hierarchy; terms recoded when another leaves
  case("y ~ 1", scope = "~ x:b + z:w + p"),
  case("y ~ l:o + x:b + z"),
  case("y ~ x + x:b + p:g + z:w"),
  case("y ~ a + a:b:l + x"),
  case("time ~ 0 + o + b + x"),
  case("y ~ 0 + o + g + x"),
  case("y ~ 0 + g + a + l + x", k = 4),
  case("time ~ 0 + x", scope = "~ x + a + b + o"),
  case("y ~ x:g + x:b + z"),
  case("y ~ p:o + p:a + x:l + x:b"),
  case("y ~ 1", scope = "~ x:g + x:b + z:a + z:l"),
  case("event ~ 0 + o + b + x", family = "binomial"),
  case("count ~ x:g + x:b + w", family = "poisson")
)

pick <- function(options, ...) options[[sample.int(length(options), 1, ...)]]
models <- list(
  case("y"), case("y"), case("y"), case("log(time)"), case("y", weights = "wt"),
  case("y", weights = "wt", offset = "offset(p)"), case("y", family = "gaussian"),
  case("event", family = "binomial"), case("event", family = "binomial", link = "probit"),
  case("cbind(hits, trials - hits)", family = "binomial"),
  case("hits/trials", family = "binomial", link = "cloglog", weights = "trials"),
  case("count", family = "poisson", offset = "offset(log(w))"),
  case("time", family = "Gamma", link = "log"),
  case("time", family = "inverse_gaussian", link = "log", weights = "k")
)
pool <- c("x", "z", "w", "a", "b", "l", "g", "o", "poly(p, 2)", "`a b`", "log(Lot.Area)")

random_case <- function(model) {
  main <- sample(pool, pick(4:7), prob = c(4, 3, 3, 3, 3, 2, 1, 1, 1, 1, 1))
  pairs <- sample(combn(main, 2, paste, collapse = " * "), pick(1:3))
  upper <- c(main, pairs)
  if (is.null(model$family)) {
    upper <- pick(list(upper, upper, sprintf("(%s)^%d", paste(main[1:4], collapse = " + "), pick(2:3))))
    if (length(upper) == 1) main <- main[1:4]
  }
  direction <- pick(c("both", "both", "forward", "backward"))
  start <- if (direction == "backward") upper else pick(list("1", sample(main, 2), rev(main)))
  if (direction == "both" && runif(1) < 0.3) start <- upper
  scope <- paste("~", paste(upper, collapse = " + "))
  if (!identical(start, "1") && runif(1) < 0.3) {
    scope <- bounds(paste("~", labels(terms(reformulate(start)))[1]), scope)
  }
  model$formula <- paste(model$formula, "~", paste(c(start, model$offset), collapse = " + "))
  model$offset <- NULL
  c(model, list(scope = scope, direction = direction, k = pick(c(2, 2, log(120), log(120), 0.7, 3))))
}

describe <- function(case) {
  arguments <- case[intersect(names(case), c("direction", "k", "steps"))]
  if (is.list(case$scope)) arguments$scope <- lapply(case$scope, as.formula)
  if (is.character(case$scope)) arguments$scope <- as.formula(case$scope)
  fit <- do.call(step, c(list(fit_case(case), trace = 0), arguments), envir = globalenv())
  moved <- nrow(fit$anova) > 1
  list(
    case = case, table = lapply(fit$anova, function(column) I(as.vector(column))),
    formula = if (moved) formula_text(fit) else deparse1(formula(fit), width.cutoff = 500),
    names = I(as.character(names(coef(fit)))),
    AIC = extractAIC(fit, k = if (is.null(case$k)) 2 else case$k)[2]
  )
}

penguins <- na.omit(penguins) # R's search stops when the rows in use change
write_reference("step", lapply(c(chosen, lapply(rep(models, 9), random_case)), describe))
