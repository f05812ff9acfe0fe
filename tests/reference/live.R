# Answers the questions of live.py: one JSON object to a line, in and out.
source("tests/reference/common.R")
library(splines)

as_frame <- function(columns) {
  data <- list2DF(columns)
  data$o <- ordered(data$o)
  data
}

# The call holds its data and options by value, so that step() and add1() can repeat it anywhere.
model_call <- function(case) {
  data <- as_frame(case$data)
  rows <- if (is.null(case$subset)) rep(TRUE, nrow(data)) else eval(str2lang(case$subset), data)
  if (isTRUE(case$searching)) rows <- rows & case$complete
  call <- call("lm", as.formula(case$formula), data = data, subset = rows)
  if (!is.null(case$weights)) call$weights <- as.name(case$weights)
  if (!is.null(case$family)) {
    call[[1]] <- quote(glm)
    call$family <- get(sub("_", ".", case$family))(link = case$link)
    call$control <- glm.control(epsilon = 1e-10, maxit = 100)
  }
  call
}

# The fit at its optimum, sought from `start` if there is one.
fit_of <- function(case) {
  call <- model_call(case)
  call$start <- case$start
  fit <- eval(call)
  if (is.null(case$family)) return(fit)
  for (restart in 1:100) {
    call$start <- unname(ifelse(is.na(coef(fit)), 0, coef(fit)))
    fit <- eval(call)
    if (all(abs(coef(fit) - call$start) <= 1e-9 * abs(call$start), na.rm = TRUE)) break
  }
  fit
}

attempt <- function(value) {
  tryCatch(suppressWarnings(value), error = function(e) list(error = conditionMessage(e)))
}

predictions <- function(fit, new) {
  answer <- predict(fit, new, type = "response", se.fit = TRUE)
  outside <- is.na(predict.lm(fit, new, rankdeficient = "NA"))
  # lmsel is documented to give NaN for a missing value, even in a column that is aliased.
  outside <- outside | !complete.cases(new[all.vars(delete.response(terms(fit)))])
  lapply(list(fit = answer$fit, se_fit = answer$se.fit), replace, outside, NA)
}

answers <- list(
  fit = function(case) {
    fit <- fit_of(case)
    list(
      deviance = deviance(fit), names = I(names(coef(fit))), df = df.residual(fit),
      numbers = lapply(list(
        coef = coef(fit), se = sqrt(diag(vcov(fit))), AIC = AIC(fit),
        pearson = residuals(fit, "pearson"), leverages = hatvalues(fit),
        cooks = cooks.distance(fit), rstudent = rstudent(fit)
      ), I),
      predictions = attempt(predictions(fit, as_frame(case$new)))
    )
  },
  # The deviance at the coefficients in `start`, with no fitting.
  deviance = function(case) {
    call <- model_call(case)
    call$method <- "model.frame"
    frame <- eval(call)
    y <- model.response(frame)
    weights <- if (is.null(case$weights)) rep(1, NROW(y)) else model.weights(frame)
    if (is.matrix(y)) {
      weights <- weights * rowSums(y)
      y <- y[, 1] / rowSums(y)
    }
    eta <- drop(model.matrix(terms(frame), frame) %*% case$start)
    if (!is.null(model.offset(frame))) eta <- eta + model.offset(frame)
    list(deviance = sum(call$family$dev.resids(y, call$family$linkinv(eta), weights)))
  },
  tables = function(case) {
    fit <- eval(model_call(case))
    single <- drop1(fit)
    is_lm <- is.null(case$family)
    list(
      terms = I(rownames(single)[-1]), df = I(single$Df[-1]),
      drop1 = I(single[[if (is_lm) "RSS" else "Deviance"]]),
      anova = I(anova(fit)[[if (is_lm) "Sum Sq" else "Resid. Dev"]])
    )
  },
  step = function(case) {
    options <- list(eval(model_call(case)), direction = case$direction, k = case$k, trace = 0)
    options$scope <- if (length(case$scope)) lapply(case$scope, as.formula)
    chosen <- do.call(step, options)
    path <- chosen$anova
    list(moves = I(as.character(path$Step)), deviance = I(path$`Resid. Dev`), AIC = I(path$AIC))
  },
  # Whether add1() spells an interaction of the model anew, and so leaves it out of every candidate.
  overlooks = function(case) {
    model <- as.formula(case$formula)
    joining <- add.scope(model, update(model, case$scope$upper))
    joint <- update(model, paste(c("~ .", joining), collapse = " + "))
    list(overlooks = !all(labels(terms(model)) %in% labels(terms(joint))))
  },
  # The deviances from which step() picks its next move.
  candidates = function(case) {
    fit <- eval(model_call(case))
    joining <- if (length(case$scope)) add.scope(fit, update(formula(fit), case$scope$upper))
    tables <- list(drop1(fit), if (length(joining)) add1(fit, joining)[-1, ])
    table <- do.call(rbind, tables)
    list(terms = I(rownames(table)), deviance = I(table$Deviance))
  }
)

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  case <- jsonlite::fromJSON(line)
  answer <- attempt(answers[[case$question]](case))
  cat(jsonlite::toJSON(answer, digits = I(17), auto_unbox = TRUE, na = "null"), "\n", sep = "")
  flush(stdout())
}
