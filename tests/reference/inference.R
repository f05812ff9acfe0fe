# anova, add1, drop1, confint, influence measures, vif and sandwich covariances.
source("tests/reference/cases.R")

# `smaller` is an update of the formula that is nested in it; `scope` holds terms to add.
mass <- function(...) {
  case("body_mass_g ~ species * sex + bill_length_mm", "penguins", ...,
    smaller = ". ~ . - species:sex", scope = "~ . + island + flipper_length_mm + sex:bill_length_mm"
  )
}
skewed <- function(...) {
  case("time ~ x + a + m", ..., smaller = ". ~ . - a", scope = "~ . + z + b")
}
flippers <- function(...) {
  case("flipper_length_mm ~ species + sex + bill_depth_mm", "penguins", ...,
    smaller = ". ~ . - species", scope = "~ . + island + species:sex"
  )
}
exposure <- function(...) {
  case("count ~ poly(x, 2) + a + m + offset(log(w))", ...,
    weights = "k", smaller = ". ~ x + m + offset(log(w))", scope = "~ . + o + z"
  )
}
grouped <- function(...) {
  case("cbind(hits, trials - hits) ~ x + a + m", ..., smaller = ". ~ m", scope = "~ . + b + z")
}
nodes <- function(...) {
  case("r ~ aged + stage + xray + acid", "nodal", ...,
    smaller = ". ~ xray + acid", scope = "~ . + grade + aged:stage"
  )
}
sexes <- function(...) {
  case("sex ~ species + bill_depth_mm", "penguins", ...,
    smaller = ". ~ bill_depth_mm", scope = "~ . + island + year"
  )
}
disease <- function(formula, ...) {
  case(formula, "diabetes", ..., smaller = ". ~ . - bmi", scope = "~ . + map + factor(glu > 90)")
}
with_links <- function(make, family, links, ...) {
  lapply(links, function(link) make(family = family, link = link, ...))
}
unbounded <- c("logit", "probit", "cloglog", "cauchit")
cases <- c(
  list(
    mass(), mass(weights = "bill_depth_mm"), mass(contrasts = list(species = "sum")),
    disease("log(y) ~ bmi + ns(ltg, 3) + factor(sex) * age", weights = "tch"),
    disease("y ~ bmi + tc + ldl + hdl"),
    disease("y ~ 0 + bmi + ltg + offset(age)"),
    disease("y ~ bmi + tc + ldl + I(tc - ldl) + hdl"),
    disease("I(y > 140) ~ bmi + tc + ldl + I(tc - ldl) + hdl", family = "binomial"),
    disease("I(y > 140) ~ 0 + bmi + ltg", family = "binomial", link = "probit"),
    disease("y ~ bmi", family = "quasipoisson"),
    exposure(family = "poisson"), exposure(family = "quasipoisson"),
    skewed(family = "Gamma", link = "log"), skewed(family = "Gamma", link = "inverse")
  ),
  with_links(mass, "gaussian", c("identity", "log", "inverse"), weights = "bill_depth_mm"),
  with_links(mass, "Gamma", c("inverse", "identity", "log"), weights = "bill_depth_mm"),
  with_links(mass, "inverse_gaussian", c("1/mu^2", "inverse", "identity", "log")),
  with_links(flippers, "poisson", c("log", "identity", "sqrt")),
  with_links(flippers, "quasipoisson", c("identity", "sqrt")),
  with_links(grouped, "binomial", c(unbounded, "log")),
  with_links(grouped, "quasibinomial", c("logit", "cloglog")),
  with_links(nodes, "binomial", unbounded[1:3]),
  with_links(sexes, "binomial", unbounded)
)

as_table <- function(table) {
  list(rows = I(rownames(table)), columns = I(colnames(table)), values = unname(as.matrix(table)))
}

# R's confint interpolates a few points of the profile. These are the limits that it approximates.
exact_limits <- function(fit, rough) {
  X <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE]
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  cutoff <- deviance(fit) + summary(fit)$dispersion * qchisq(0.95, 1)
  for (name in colnames(X)) {
    excess <- function(value) {
      glm.fit(X[, colnames(X) != name, drop = FALSE], fit$y, fit$prior.weights,
        etastart = fit$linear.predictors, offset = offset + value * X[, name], family = family(fit),
        control = list(epsilon = 1e-13, maxit = 500)
      )$deviance - cutoff
    }
    width <- diff(rough[name, ])
    rough[name, ] <- sapply(rough[name, ], function(near) {
      uniroot(excess, near + c(-1, 1) * width / 100, tol = width * 1e-11)$root
    })
  }
  unname(rough)
}

describe <- function(case) {
  fit <- fit_case(case)
  smaller <- fit_case(modifyList(case, list(formula = deparse1(update(formula(fit), case$smaller)))))
  is_glm <- inherits(fit, "glm")
  scope <- as.formula(case$scope)
  limits <- confint(fit)
  list(
    case = case, anova = as_table(anova(fit)),
    nested = if (nobs(smaller) == nobs(fit)) as_table(anova(smaller, fit)),
    reversed = if (nobs(smaller) == nobs(fit)) as_table(anova(fit, smaller, test = "Chisq")),
    drop1 = as_table(drop1(fit, test = "Chisq")), drop1_F = as_table(drop1(fit, test = "F", k = 3)),
    add1 = as_table(add1(fit, scope, test = "Chisq", k = 3)),
    add1_F = as_table(add1(fit, scope, test = "F")),
    confint = as_table(limits), exact = if (is_glm) exact_limits(fit, limits),
    wald = as_table((if (is_glm) confint.default else confint)(fit, 2, level = 0.999)),
    influence = lapply(list(
      rstandard = rstandard(fit), rstudent = rstudent(fit), cooks_distance = cooks.distance(fit),
      dffits = dffits(fit), dfbetas = t(dfbetas(fit))
    ), digest),
    other_rstandard = digest(rstandard(fit, type = if (is_glm) "pearson" else "predictive")),
    vif = if (!anyNA(coef(fit)) && length(labels(terms(fit))) > 1) as_table(cbind(vif = car::vif(fit))),
    sandwich = sapply(paste0("HC", 0:3), function(type) {
      V <- sandwich::vcovHC(fit, type)
      list(se = I(sqrt(diag(V))), correlations = digest(cov2cor(V)))
    }, simplify = FALSE),
    shape = if (identical(case$family, "Gamma")) MASS::gamma.shape(fit, 100, 1e-10)$alpha
  )
}

results <- suppressMessages(suppressWarnings(lapply(cases, describe)))
write_reference("inference", results, c("car", "sandwich", "MASS"))
