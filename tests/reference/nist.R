# The fewest correct digits that R's lm gets in any coefficient of each NIST set.
# Needs the folder that LMSEL_REFERENCE_DATA names.
source("tests/reference/common.R")

folder <- file.path(Sys.getenv("LMSEL_REFERENCE_DATA"), "nist")
certified <- jsonlite::fromJSON(file.path(folder, "certified.json"))

write_reference("nist", sapply(names(certified), function(name) {
  data <- read.csv(file.path(folder, paste0(name, ".csv")))
  estimate <- coef(lm(as.formula(certified[[name]]$formula), data))
  truth <- as.numeric(certified[[name]]$coef)
  digits <- pmin(15, -log10(abs(estimate / truth - 1)))
  if (anyNA(digits)) 0 else round(min(digits), 1)
}, simplify = FALSE))
