# A case describes a fit in words that R and lmsel both understand. cases.py is the other half.
source("tests/reference/common.R")
library(splines)

simulated <- data.frame(
  jsonlite::fromJSON("tests/reference/simulated.json")$results,
  check.names = FALSE, stringsAsFactors = TRUE
)
simulated$a <- factor(simulated$a, c("mid", "low", "top"))
simulated$o <- ordered(simulated$o, c("never", "seldom", "often", "always"))
for (name in c("cholesterol", "diabetes", "diabetes64", "nodal", "penguins", "yesterday")) {
  assign(name, read_dataset(name))
}

# Without a family the fit is by lm. `weights` names a column; `subset` is a comparison.
case <- function(formula, data = "simulated", family = NULL, link = NULL, weights = NULL,
                 subset = NULL, contrasts = NULL, ...) {
  Filter(Negate(is.null), c(as.list(environment()), list(...)))
}

fit_case <- function(case) {
  call <- call("lm", as.formula(case$formula, globalenv()), data = as.name(case$data))
  if (!is.null(case$weights)) call$weights <- as.name(case$weights)
  if (!is.null(case$subset)) call$subset <- str2lang(case$subset)
  if (!is.null(case$contrasts)) {
    call$contrasts <- lapply(case$contrasts, function(kind) paste0("contr.", kind))
  }
  if (!is.null(case$family)) {
    call[[1]] <- quote(converged_glm)
    call$family <- as.call(c(as.name(chartr("_", ".", case$family)), case$link))
  }
  eval(call, globalenv())
}

# The formula with its interactions spelt as the coefficients spell them.
formula_text <- function(fit) deparse1(update(formula(fit), . ~ .), width.cutoff = 500)

# Every entry moves this sum, and so does any change of their order.
projection <- function(values) sum(values * sin(seq_along(values)), na.rm = TRUE)

# A long vector in five numbers.
digest <- function(values) {
  values <- as.vector(values)
  c(length(values), sum(is.na(values)), values[1], values[length(values)], projection(values))
}
