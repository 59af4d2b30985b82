# Writes clmm.json from ratings.csv, which is simulated. Run it in this directory.
library(ordinal)
d <- read.csv("ratings.csv")
for (name in c("y", "subject", "clinic", "item")) d[[name]] <- factor(d[[name]])
cases <- list(
  list("(1 | subject)", "logit", 10),
  list("(1 | subject)", "probit", 3),
  list("(1 + t | subject)", "logit", 1),
  list("(1 + t + x | clinic)", "logit", 1),
  list("(1 | clinic/subject)", "probit", 1),
  list("(1 | subject) + (1 | item)", "logit", 1),
  list("(1 | clinic) + (1 + t | subject) + (1 | item)", "logit", 1)
)
numbers <- function(values) paste0("[", paste(signif(values, 9), collapse = ", "), "]")
lines <- sapply(cases, function(case) {
  formula <- paste("y ~ x + t +", case[[1]])
  fit <- clmm(as.formula(formula), data = d, link = case[[2]], nAGQ = case[[3]], gradTol = 1e-8)
  parts <- VarCorr(fit)
  sprintf(
    '{"formula": "%s", "family": "%s", "quadrature": %d, "loglik": %.6f,\n "fixed": %s,\n "se": %s,\n "sd": %s, "cor": %s,\n "modes": %s,\n "variances": %s}',
    formula, case[[2]], case[[3]], logLik(fit), numbers(coef(fit)),
    numbers(tryCatch(sqrt(diag(vcov(fit)))[1:5], error = function(e) NULL) + 0),
    numbers(sort(unlist(lapply(parts, attr, "stddev")))),
    numbers(unlist(lapply(parts, function(part) cov2cor(part)[lower.tri(part)]))),
    numbers(head(ranef(fit)[[1]][[1]], 4)), numbers(head(condVar(fit)[[1]][[1]], 4))
  )
})
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "clmm.json")
