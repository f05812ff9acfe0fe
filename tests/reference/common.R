# Shared by the scripts in this folder. Run them from the project's root:
#   Rscript tests/reference/NAME.R
# Each starts with source("tests/reference/common.R") and ends with write_reference("NAME", ...).

invisible(Sys.setlocale("LC_COLLATE", "C")) # lmsel sorts text levels by code point
options(width = 200, useFancyQuotes = FALSE)

# A bundled data set, with text columns as factors.
read_dataset <- function(name) {
  read.csv(file.path("datasets", paste0(name, ".csv")),
    stringsAsFactors = TRUE, check.names = FALSE, na.strings = c("", "NA")
  )
}

# Writes tests/reference/NAME.json with every digit of each double. A vector of length one becomes
# a scalar unless it is wrapped in I(); a data frame, an object of columns; a matrix, a list of rows.
# Names of vectors are not kept. `packages` are those whose versions go in the stamp.
write_reference <- function(name, results, packages = character()) {
  versions <- c(
    list(R = as.character(getRversion())),
    sapply(packages, function(package) as.character(packageVersion(package)), simplify = FALSE)
  )
  json <- jsonlite::toJSON(list(versions = versions, results = results),
    digits = I(17), auto_unbox = TRUE, na = "string", null = "null", dataframe = "columns"
  )
  writeLines(json, file.path("tests", "reference", paste0(name, ".json")), useBytes = TRUE)
}

# glm() at its optimum. R takes standard errors from the weights of the last iteration but one,
# so the fit is repeated from its own solution.
converged_glm <- function(...) {
  call <- match.call(stats::glm)
  call[[1]] <- quote(glm)
  # Below this epsilon R's rank test misses exact dependencies; the restarts finish the job.
  call$control <- quote(glm.control(epsilon = 1e-10, maxit = 200))
  fit <- eval.parent(call)
  for (restart in 1:1000) {
    call$start <- unname(ifelse(is.na(coef(fit)), 0, coef(fit)))
    fit <- eval.parent(call)
    if (all(abs(coef(fit) - call$start) <= 1e-12 * abs(call$start), na.rm = TRUE)) break
  }
  fit$call$start <- NULL
  fit
}
