# Partial residuals of the first rows, with weights, missing values, an offset and no intercept.
source("tests/reference/common.R")
penguins <- read_dataset("penguins")
cases <- list(
  gaussian = "body_mass_g ~ species * sex + poly(year, 2)",
  Gamma = "body_mass_g ~ 0 + island + bill_depth_mm",
  poisson = "flipper_length_mm ~ species + bill_length_mm + offset(log(bill_depth_mm))"
)
write_reference("partial", lapply(names(cases), function(family) {
  fit <- converged_glm(as.formula(cases[[family]]), family, penguins, weights = year - 2006)
  partial <- residuals(fit, type = "partial")
  list(family = family, formula = cases[[family]], terms = colnames(partial), rows = unname(head(partial)))
}))
