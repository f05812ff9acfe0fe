# quasi() with each variance, and MuMIn's QAIC and QAICc.
source("tests/reference/common.R")
set.seed(1)
n <- 60
data <- data.frame(a = round(runif(n), 2), b = round(runif(n), 2), c = round(runif(n), 2))
data$w <- sample(4:9, n, TRUE)
data$share <- round(plogis(data$a - 0.5 + rnorm(n, sd = 0.5)), 3)
data$count <- rnbinom(n, mu = exp(1 + 1.5 * data$a + 0.5 * data$b), size = 3)
data$hits <- rbinom(n, data$w, plogis(2 * data$a - 1 + rnorm(n)))

cases <- expand.grid(
  variance = c("constant", "mu(1-mu)", "mu", "mu^2", "mu^3"),
  link = c("identity", "log", "logit", "cloglog", "inverse", "sqrt", "1/3"), stringsAsFactors = FALSE
)
fits <- lapply(seq_len(nrow(cases)), function(i) {
  case <- as.list(cases[i, ])
  link <- if (case$link == "1/3") power(1 / 3) else make.link(case$link)
  family <- eval(bquote(quasi(link, .(case$variance))))
  start <- c(family$linkfun(0.5), 0, 0)
  fit <- converged_glm(share ~ a + b, family, data, weights = w, start = start)
  c(case, list(
    coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), deviance = deviance(fit),
    null_deviance = fit$null.deviance, F = drop1(fit, test = "F")$`F value`[-1]
  ))
})

criteria <- function(formula, family) {
  fit <- converged_glm(as.formula(formula), family, data)
  chat <- c(0.5, 1, 2.5, sum(residuals(fit, "pearson")^2) / df.residual(fit))
  each <- function(criterion) suppressWarnings(sapply(chat, function(x) criterion(fit, chat = x)))
  list(
    formula = formula, family = family, chat = chat,
    QAIC = each(MuMIn::QAIC), QAICc = each(MuMIn::QAICc)
  )
}

full <- glm(count ~ a + b + c, poisson, data, na.action = na.fail)
chat <- sum(residuals(full, "pearson")^2) / df.residual(full)
ranked <- MuMIn::dredge(full, rank = MuMIn::QAICc, chat = chat)
write_reference("quasi", list(
  data = data, fits = fits,
  criteria = list(
    criteria("count ~ a + b + offset(log(w))", "poisson"),
    criteria("cbind(hits, w - hits) ~ a + b", "binomial")
  ),
  dredge = list(
    terms = lapply(seq_len(nrow(ranked)), function(i) {
      I(c("a", "b", "c")[!is.na(unlist(as.data.frame(ranked)[i, c("a", "b", "c")]))])
    }),
    QAICc = as.data.frame(ranked)[[7]]
  )
), "MuMIn")
