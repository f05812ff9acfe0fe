# A simulated frame with every kind of column and response. Run this before the scripts that use it.
source("tests/reference/common.R")
set.seed(1)

n <- 120
draw <- function(levels) sample(levels, n, replace = TRUE)
frame <- data.frame(
  x = round(rnorm(n), 2), z = round(rnorm(n), 2), w = round(runif(n, 0.5, 3), 2),
  p = round(runif(n, 0.05, 0.95), 2), k = draw(1:5), m = round(rnorm(n), 2),
  `a b` = round(runif(n, 1, 2), 2), Lot.Area = round(rlnorm(n, 5, 0.4)),
  a = draw(c("mid", "low", "top")), b = draw(c("u", "v")), g = draw(c("North", "east", "S W", "10")),
  o = draw(c("never", "seldom", "often", "always")), l = draw(c(TRUE, FALSE)),
  wt = round(runif(n, 0.3, 3), 1), trials = draw(2:12),
  check.names = FALSE
)
frame$m[c(5, 17, 18, 60)] <- NA
signal <- with(frame, {
  0.6 * x - 0.3 * z + 0.2 * w + 0.5 * (a == "top") + 0.5 * x * (b == "v") + 0.3 * z * w -
    0.3 * l + 0.4 * (g == "east") * (b == "u") + 0.3 * (o == "always") - 0.6
})
frame$y <- round(signal + rnorm(n, sd = 0.8), 3)
frame$event <- rbinom(n, 1, plogis(signal))
frame$hits <- rbinom(n, frame$trials, plogis(signal / 2))
frame$count <- rpois(n, frame$w * exp(0.5 + signal / 3))
frame$time <- round(rgamma(n, 6, 6 / exp(1 + signal / 4)), 3)

write_reference("simulated", frame)
