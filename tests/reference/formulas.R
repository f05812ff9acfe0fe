# Model matrices of random formulas: their names, and projections of their columns and new rows.
source("tests/reference/cases.R")
set.seed(2)

training <- simulated[1:100, ]
unseen <- simulated[101:104, ]

plain <- c("x", "z", "w", "p", "k", "m", "`a b`", "Lot.Area", "`x`")
factors <- c("a", "b", "g", "o", "l")
calls <- c(
  "log(w)", "log( Lot.Area )", "log(`a b`)", "log(w,2)", "log(w, base=10)", "log2(w)", "log10(w)",
  "log1p(p)", "exp(-x)", "expm1(p)", "sqrt(w)", "abs(x)", "sin(2*pi*p)", "cos(x)", "tan(p)",
  "tanh(z)", "atan(x)", "asin(sqrt(p))", "acos(p)", "sinh(p)", "cosh(p)", "floor(w)", "ceiling(x)",
  "round(x)", "round(z,1)", "round(p/10,2)", "round(Lot.Area,-1)",
  "round(z,digits=0)", "sign(z)", "trunc(2*x)",
  "I(x^2)", "I(x ^ 3)", "I(z**2)", "I(-x^2)", "I(w^-1)", "I(2^-p^2)", "I(1 / w)", "I(x*z)",
  "I((x+z)/2)", "I(x-z-w)", "I(x-(z-p))", "I(k%%2)", "I(k %/% 2)", "I(-k %% 3)", "I(x %% .7)",
  "I(k^4)", "I(Lot.Area/1e5)", "I(Lot.Area/100000)", "I(Lot.Area*.0001)", "I(Lot.Area*1e-3)",
  "I(w^1.50)", "I(w^.5)", "I(k^2L)", "I(z+1.)", "I(p*110000/1E5)", "I(p^0.33333333333333333)",
  "I(x>0)", "I(x > 0&z<1)", "I(x<= -1|z>=1)", "I(!l)", "I(!x>z)", "I(k!=2)", "I(a=='low')",
  "I(g != \"S W\")", "I(k%in%c(1,4))", "I(a %in% c('low', 'top'))", "I(k %in% 2:3)",
  "I(o>'seldom')", "I(l==TRUE)", "I(l*x)", "I((x>0)*x)", "I(l+(z>0))", "is.na(m)",
  "ifelse(x>0,x,0)", "ifelse(l, 'yes', 'no')", "ifelse(b=='u',z,-z)", "ifelse(is.na(m),0,m)",
  "pmin(x,0.5)", "pmax(x, z, 0)", "pmax(m,0)", "as.numeric(l)", "as.numeric(o)", "as.numeric(x>1)",
  "factor(k)", "as.factor(k)", "factor(a)", "factor(l)", "factor(o)", "factor(k/2)", "factor(k>2)",
  "factor(floor(w)*5e3)", "factor(b,levels=c('v','u'))", "factor(l,labels=c('off','on'))",
  "factor(k,levels=5:1)", "factor(b,ordered=TRUE)", "ordered(k)", "ordered(a)",
  "ordered(b, levels=c('v','u'))", "relevel(a,'top')", "relevel(a, ref=\"low\")", "relevel(a,2)",
  "relevel(factor(k),ref='3')", "addNA(factor(m>0))",
  "cut(x,3)", "cut(Lot.Area*100, 2)", "cut(w,c(0,1,2,3))", "cut(x,breaks=c(-Inf,0,Inf))",
  "cut(k,c(1,3,5),include.lowest=TRUE)", "cut(k, c(1,3,6), right=FALSE)", "cut(k,c(1,3,5))",
  "cut(p,c(0,.5,1),labels=c('lo','hi'))", "cut(w,c(0,1.2345,4),dig.lab=5)", "cut(p,0:2/2,labels=FALSE)",
  "cut(k,c(1,3,5),right=F,include.lowest=T)", "cut(w,0:3,ordered_result=TRUE)",
  "scale(x)", "scale(m)", "scale(w,scale=FALSE)", "scale(w, center=FALSE)", "scale(z,1,2)",
  "scale(log(w))", "cbind(x,z)", "cbind(p,p^2)", "cbind(sin(w),cos(w))", "cbind(u=x,v=w)",
  "poly(x,1)", "poly(x, 2)", "poly(z,3)", "poly(w,degree=2)", "poly(log(w),2)", "poly(k,4)",
  "poly(x,2,raw=TRUE)", "poly(w, 3, raw = T)", "poly(m,2,raw=TRUE)", "poly(x,z,degree=2)",
  "poly(p,w,degree=2,raw=TRUE)", "poly(x,z,p,degree=1)", "poly(cbind(z,w),2)",
  "bs(x)", "bs(z,df=5)", "bs(w,4)", "bs(p,degree=1,knots=.5)", "bs(x,knots=c(-.5,.5),degree=2)",
  "bs(p,df=5,intercept=TRUE)", "bs(p,df=4,Boundary.knots=c(0,1))", "bs(m,df=4)",
  "ns(x)", "ns(x,2)", "ns(z, df=4)", "ns(w,knots=c(1,2))", "ns(p,df=3,intercept=TRUE)", "ns(m,2)",
  "ns(x,df=3,Boundary.knots=c(-1,1))", "ns(log(Lot.Area),3)"
)
responses <- c("y", "y", "y", "log(time)", "y/w", "I(y+z)", "sqrt(count)", "y - x")

pick <- function(options, ...) options[[sample.int(length(options), 1, ...)]]
gap <- function() pick(c("", " ", " ", " ", "  "))

random_expression <- function(variables, depth) {
  if (depth == 0 || runif(1) < 0.15) {
    return(pick(variables))
  }
  side <- function() {
    text <- random_expression(variables, depth - 1)
    if (runif(1) < 0.4) paste0("(", text, ")") else text
  }
  operator <- pick(c("+", ":", "*", "/", "%in%", "-", "^"), prob = c(8, 3, 3, 2, 1, 1, 1))
  if (operator == "^") {
    return(paste0("(", side(), " + ", side(), ")", gap(), pick(c("^2", "^ 2", "^3", "**2"))))
  }
  paste0(side(), gap(), operator, gap(), side())
}

random_case <- function(required) {
  variables <- c(required, sample(plain, 2), sample(factors, 3), sample(calls, 1))
  right <- random_expression(variables, pick(1:3))
  if (!grepl(required, right, fixed = TRUE)) right <- paste(right, pick(c("+", "+", "*")), required)
  right <- sprintf(pick(c("%s", "%s - 1", "0 + %s", "-1+%s", "%s + 0", "1 + %s", "%s + offset(p)"),
    prob = c(12, 1, 1, 1, 1, 1, 1)
  ), right)
  formula <- paste0(pick(responses), gap(), "~", gap(), right)
  used <- intersect(factors, rownames(attr(terms(as.formula(formula)), "factors")))
  contrasts <- if (length(used) && runif(1) < 0.3) {
    setNames(list(pick(c("sum", "helmert", "poly", "treatment"))), pick(used))
  }
  case(formula, contrasts = contrasts)
}

describe <- function(case) {
  fit <- fit_case(modifyList(case, list(data = "training")))
  X <- model.matrix(fit)
  predictors <- delete.response(terms(fit))
  # R cannot rebuild some variables, such as cut(x, 3), from a few new rows.
  new_rows <- tryCatch(
    {
      rows <- model.frame(predictors, unseen, xlev = fit$xlevels)
      I(apply(model.matrix(predictors, rows, contrasts.arg = fit$contrasts), 1, projection))
    },
    error = function(error) NULL
  )
  list(
    case = case, terms = I(labels(terms(fit))), names = I(colnames(X)), rows = nrow(X),
    columns = I(signif(apply(X, 2, projection), 12)), new_rows = new_rows,
    rank = fit$rank, deviance = deviance(fit)
  )
}

# R drops rows that miss a variable which is only subtracted, and lmsel keeps them.
on_same_rows <- function(entry) {
  entry$rows == nrow(model.frame(update(as.formula(entry$case$formula), . ~ .), training))
}

# Each call is in three formulas. Draws with no term, or very many columns, are replaced.
random <- lapply(rep(c(calls, factors), 3), function(required) {
  repeat {
    entry <- suppressWarnings(try(describe(random_case(required)), silent = TRUE))
    if (is.list(entry) && length(entry$terms) && length(entry$names) <= 20 && on_same_rows(entry)) {
      return(entry)
    }
  }
})

chosen <- lapply(c(
  "y ~ a:b", "y ~ x:z + x:a", "y ~ b %in% a", "y ~ (x - 1) + z", "y/w ~ x", "y ~ b:a + a",
  "y ~ (a + b)/x", "y ~ a/(b + x)", "y ~ a/b/x", "y ~ (a + b) %in% (x + z)", "y ~ a * b %in% x",
  "y ~ x - (z - 1)", "y ~ x - 0", "y ~ 0 + x + 1", "y ~ -x + z", "y ~ (x - 1):z", "y ~ x^2",
  "y ~ (x + z - 1)^2", "y ~ x - x + z + x", "y ~ x:z - z:x + w", "y ~ +x", "y ~ x + -z", "y ~ 1",
  "y ~ x * 1", "y ~ 0 + x + x:a", "y ~ 0 + x:a + z:b", "y ~ 0 + l + a", "y ~ x:l",
  "y ~ a:x + b:x", "y ~ a + a:b:l", "y ~ a:b + a:l", "y ~ x:x",
  "y ~ x * offset(w)", "y ~ x + offset(w) + offset(log(p))", "y ~ (x + z + w + b)^3",
  "y ~ I(x^2) + I(x ^ 2) + I(x**2)", "y ~ x +\n  z",
  "y ~ .", "log(y + 9) ~ .", "y/w ~ .", "y ~ z + .", "y ~ . - x + x", "y ~ . - g - 1", "y ~ .:x",
  "y ~ . + offset(w)", "y ~ log(w) + . + a:b", "y ~ b * ."
), function(formula) describe(case(formula)))

write_reference("formulas", c(chosen, random))
