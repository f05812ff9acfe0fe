# lm and glm: estimates, residuals, predictions, criteria and the printed summary.
source("tests/reference/cases.R")
options(width = 80)

mass <- "body_mass_g ~ species * sex + bill_length_mm"
linear <- list(
  case("y ~ .", "diabetes"),
  case("y ~ .", "diabetes64"),
  case("y ~ poly(bmi, 3) + factor(sex) * age", "diabetes"),
  case("log(y) ~ ns(bmi, 3) + ltg", "diabetes", weights = "age"),
  case("y ~ 1", "diabetes"),
  case("y ~ 0 + bmi + map", "diabetes", weights = "tch"),
  case("y ~ tc + ldl + I(tc - ldl) + hdl", "diabetes"),
  case("I(y / 1e6) ~ I(bmi * 1e3) + ltg", "diabetes"),
  case("I(y * 1e6) ~ bmi + I(ltg / 1e3)", "diabetes"),
  case("cholesterol.decrease ~ poly(compliance, 3, raw = TRUE)", "cholesterol"),
  case("y.yesterday ~ poly(x, 8)", "yesterday"),
  case("y.yesterday ~ x", "yesterday", subset = "x < 1"),
  case(mass, "penguins"),
  case(mass, "penguins", weights = "bill_depth_mm"),
  case(mass, "penguins", subset = "year > 2007", weights = "bill_depth_mm"),
  case(mass, "penguins", contrasts = list(species = "sum", sex = "helmert")),
  case("body_mass_g ~ .", "penguins"),
  case("body_mass_g ~ species * island", "penguins"),
  case("body_mass_g ~ species + sex - 1", "penguins"),
  case("body_mass_g ~ island / bill_depth_mm + ordered(year)", "penguins"),
  case("y ~ x + a + offset(z)"),
  case("y ~ x * o + m + offset(log(w))", weights = "wt"),
  case("y ~ 0 + x + offset(z)", weights = "wt"),
  case("y ~ `a b` + l + g", subset = "k > 1")
)

with_links <- function(family, links, ...) {
  unlist(lapply(links, function(link) {
    lapply(list(...), function(case) c(case, family = family, link = link))
  }), recursive = FALSE)
}
positive <- case(mass, "penguins", weights = "bill_depth_mm")
skewed <- case("time ~ x + a + m")
counts <- case("flipper_length_mm ~ species + sex + bill_depth_mm", "penguins")
weighted_counts <- case("count + 2 ~ w + b", weights = "k")
grouped <- case("cbind(hits, trials - hits) ~ x + a + m")
proportion <- case("hits / trials ~ z + b", weights = "trials")
binary <- case("r ~ aged + stage + xray + acid", "nodal")
two_levels <- case("sex ~ species + bill_depth_mm", "penguins")
unbounded <- c("logit", "probit", "cloglog", "cauchit")
generalised <- c(
  with_links("gaussian", c("identity", "log", "inverse"), positive, skewed),
  with_links("Gamma", c("inverse", "identity", "log"), positive, skewed),
  with_links("inverse_gaussian", c("1/mu^2", "inverse", "identity", "log"), positive),
  with_links("inverse_gaussian", "log", skewed),
  with_links("poisson", c("log", "identity", "sqrt"), counts, weighted_counts),
  with_links("quasipoisson", c("log", "identity", "sqrt"), counts),
  with_links("binomial", c(unbounded, "log"), grouped, proportion),
  with_links("binomial", unbounded, binary, two_levels),
  with_links("quasibinomial", c(unbounded, "log"), grouped),
  list(
    case("l ~ x + g", family = "binomial"),
    case("I(y > 140) ~ bmi + ltg + factor(sex)", "diabetes", "binomial", weights = "age"),
    case("cbind(hits, trials - hits) ~ x * b", family = "binomial", weights = "k"),
    case("event ~ x + z + I(x - z) + o", family = "binomial"),
    case("event ~ 0 + x + offset(z / 2)", family = "binomial"),
    case("event ~ 1", family = "binomial"),
    case("p ~ x + a", family = "quasibinomial", weights = "wt"),
    case("count ~ x + a + offset(log(w))", family = "poisson"),
    case("count ~ 0 + a + offset(log(w))", family = "poisson", subset = "k < 5"),
    case("count ~ poly(x, 2) + m + offset(log(w))", family = "quasipoisson", weights = "wt"),
    case("time ~ x + offset(p / 4)", family = "Gamma", link = "log", weights = "wt"),
    case("y ~ x * a + offset(z)", family = "gaussian")
  )
)

new_rows <- function(case) get(case$data)[c(2, 4, 5, 9, 30), ]

common <- function(case, fit) {
  kept <- !is.na(coef(fit))
  table <- coef(summary(fit))
  list(
    case = case, names = I(names(kept)), terms = I(labels(terms(fit))), coef = I(coef(fit)),
    table = table, headings = colnames(table), vcov = digest(cov2cor(vcov(fit, complete = FALSE))),
    fitted = digest(fitted(fit)), leverages = digest(hatvalues(fit)),
    residuals = sapply(c("response", "working", "pearson", "deviance"), function(type) {
      digest(residuals(fit, type))
    }, simplify = FALSE),
    rank = fit$rank, nobs = nobs(fit), df_residual = df.residual(fit), deviance = deviance(fit),
    logLik = as.numeric(logLik(fit)), df = attr(logLik(fit), "df"), AIC = AIC(fit), BIC = BIC(fit),
    extractAIC = extractAIC(fit, k = 3), printed = capture.output(summary(fit))
  )
}

describe_lm <- function(case) {
  fit <- fit_case(case)
  at_new <- function(...) suppressWarnings(predict(fit, new_rows(case), ...))
  c(common(case, fit), list(
    sigma = sigma(fit), r_squared = summary(fit)$r.squared,
    adj_r_squared = summary(fit)$adj.r.squared, se_fit = at_new(se.fit = TRUE)$se.fit,
    confidence = at_new(interval = "confidence"),
    prediction = at_new(
      interval = "prediction", level = 0.9,
      weights = if (is.null(case$weights)) 1 else new_rows(case)[[case$weights]]
    )
  ))
}

describe_glm <- function(case) {
  fit <- fit_case(case)
  at_new <- function(type) {
    do.call(cbind, predict(fit, new_rows(case), type = type, se.fit = TRUE)[c("fit", "se.fit")])
  }
  c(common(case, fit), list(
    null_deviance = fit$null.deviance, link = at_new("link"), response = at_new("response"),
    linear_predictor = digest(predict(fit))
  ))
}

updates <- lapply(c(
  ". ~ . - x", ". ~ . + z", ". ~ . - a", "~ . + z:w", "log(. + 9) ~ .", ". ~ . - 1", ". ~ 1",
  "time ~ . - a:b", ". ~ .^2", ". ~ z + .", ". ~ . * l", ". ~ . + offset(p)"
), function(change) {
  fit <- update(lm(y ~ a * b + offset(w) + x, simulated, weights = wt), as.formula(change))
  list(
    change = change, formula = formula_text(fit),
    names = I(names(coef(fit))), coef = I(coef(fit))
  )
})

write_reference("fits", list(
  lm = lapply(linear, describe_lm), glm = lapply(generalised, describe_glm), update = updates
))
