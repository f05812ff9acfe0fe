# The least RSS at each size, from leaps' exhaustive search of 30 columns.
source("tests/reference/common.R")

data <- read_dataset("diabetes64")[1:31]
least_rss <- function(...) {
  found <- summary(leaps::regsubsets(y ~ ., data, nvmax = 30, really.big = TRUE, ...))
  list(size = unname(rowSums(found$which[, colnames(found$which) != "(Intercept)"])), rss = found$rss)
}

write_reference("subsets", list(
  plain = least_rss(),
  three_best = least_rss(nbest = 3),
  weighted = least_rss(weights = rep_len(1:3, nrow(data))),
  forced = least_rss(force.in = c("age", "glu")),
  no_intercept = least_rss(intercept = FALSE)
), "leaps")
