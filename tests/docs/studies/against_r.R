# R's results for the case studies. `python -m tests.docs.studies.against_r` exports the tables and runs this.
suppressMessages({library(ordinal); library(survey); library(mitools); library(mgcv); library(Hmisc)})
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), stringsAsFactors = TRUE)
errors <- function(fit, names) unname(sqrt(diag(vcov(fit)))[names])

cancer <- transform(read("cancer"), y = ordered(y, c("mild", "moderate", "severe")))
links <- c(logistic = "logit", normal = "probit", cloglog = "cloglog", loglog = "loglog")
# Aranda-Ordaz's link is rev_genlogistic, shifted, with lambda = 1 / shape.
shaped <- suppressMessages(clm(y ~ occ, data = cancer, link = "Aranda-Ordaz"))
grouped <- suppressMessages(clm(y ~ group, data = cancer, link = "Aranda-Ordaz"))
latent <- list(
  shares = as.vector(t(predict(grouped, data.frame(group = 0:1))$fit)),
  loglik = lapply(links, function(link) clm(y ~ occ, data = cancer, link = link)$logLik),
  shaped_loglik = shaped$logLik, shape = unname(1 / shaped$lambda)
)

injuries <- c("None", "Possible", "Not incapacitating", "Incapacitating", "Killed")
crashes <- haven::as_factor(haven::read_dta("docs/studies/crashes.dta"))
with_design <- function(values) {
  crashes$injury <- ordered(as.character(values), injuries)
  svyolr(injury ~ belt + speed + sex + age, svydesign(~psu, weights = ~weight, data = crashes),
         control = list(reltol = 1e-14, maxit = 1000, ndeps = rep(1e-5, 10)))
}
complete <- with_design(crashes$injury)
imputed <- lapply(read("imputed"), with_design)
pooled <- MIcombine(imputed)
columns <- model.matrix(~ belt + speed + sex + age, crashes)[, -1]
# The two risks and the logarithm of their ratio, by the delta method on each table and then Rubin's rules.
risks <- function(p) {
  each <- sapply(0:1, function(belt) weighted.mean(plogis(cbind(belt, columns[, -1]) %*% p[1:6] - p[9]), crashes$weight))
  c(each, log(each[2] / each[1]))
}
delta <- function(f, p, covariance) {
  slopes <- numDeriv::jacobian(f, p)
  slopes %*% covariance %*% t(slopes)
}
at_risk <- MIcombine(
  lapply(imputed, function(fit) risks(coef(fit))), lapply(imputed, function(fit) delta(risks, coef(fit), vcov(fit)))
)
survey <- list(
  complete = unname(coef(complete)[1:6]), complete_se = errors(complete, 1:6),
  pooled = unname(coef(pooled)[1:6]), pooled_se = errors(pooled, 1:6),
  risks = unname(coef(at_risk)), risks_se = errors(at_risk, 1:3)
)

patients <- transform(
  read("streptomycin"), condition = factor(condition, c("poor", "fair", "good")),
  outcome = ordered(outcome, c("death", "much worse", "worse", "no change", "better", "much better"))
)
fit <- clm(outcome ~ arm + condition, data = patients)
win <- function(p) {
  shares <- function(effect) rowMeans(diff(rbind(0, plogis(outer(p[1:5], effect + c(0, p[7:8])[patients$condition], "-")), 1)))
  sum(shares(p[6]) * (cumsum(shares(0)) - shares(0) / 2))
}
ranks <- split(as.integer(patients$outcome), patients$arm)
trial <- list(
  n = posamsize(c(0.15, 0.10, 0.15, 0.10, 0.20, 0.30), 3, power = 0.9)$n,
  coef = unname(fit$beta), se = errors(fit, names(fit$beta)),
  win = win(coef(fit)), win_se = sqrt(delta(win, coef(fit), vcov(fit)))[1],
  mann_whitney = unname(wilcox.test(ranks[[2]], ranks[[1]], exact = FALSE)$statistic) / prod(lengths(ranks))
)

liver <- read("liver")
linear <- with(liver, cbind(age, sex == "m", edema))
liver$shrunk <- scale(linear, scale = apply(linear[liver$in_trial == 1, ], 2, sd))
fit <- gam(
  stage ~ s(log(bilirubin), bs = "cr") + s(albumin, bs = "cr") + s(platelets, bs = "cr") +
    s(prothrombin, bs = "cr") + shrunk,
  ocat(R = 4), liver[liver$in_trial == 1, ], method = "REML", paraPen = list(shrunk = list(diag(3)))
)
others <- liver[liver$in_trial == 0, ]
prediction <- list(
  cirrhosis = round(unname(predict(fit, others, type = "response")[, 4]), 4),
  c_index = rcorr.cens(as.vector(predict(fit, others)), others$stage)[["C Index"]]
)

ratings <- transform(read("cervix"), grade = ordered(grade), slide = factor(slide))
crossed <- clmm(grade ~ 1 + (1 | slide) + (1 | pathologist), data = ratings, link = "probit")
# clmm has no scale or nominal terms, so the graded likelihood is summed on a fine grid.
grades <- with(ratings, tapply(as.integer(grade), list(slide, pathologist), c))
grid <- seq(-6, 6, by = 0.04)
chances <- function(p, grid) {
  chance <- 1
  for (j in 1:7) {
    cuts <- cumsum(c(p[7 + j], exp(p[14 + 3 * j - 2:0])))
    levels <- diff(rbind(0, pnorm(exp(p[j]) * outer(cuts, grid, "-")), 1))
    chance <- chance * levels[grades[, j], ]
  }
  chance
}
minus_loglik <- function(p) -sum(log(chances(p, grid) %*% (0.04 * dnorm(grid))))
graded <- nlminb(rep(c(0.5, -0.7, 0), c(7, 7, 21)), minus_loglik, control = list(iter.max = 500, eval.max = 1000))
fine <- seq(-4, 4, by = 0.001)
raters <- list(
  slides = fine[max.col(sweep(chances(graded$par, fine), 2, dnorm(fine), "*"), "first")],
  sd = unname(sqrt(unlist(VarCorr(crossed)))), leanings = ranef(crossed)$pathologist[[1]],
  shifted_loglik = clmm(grade ~ pathologist + (1 | slide), data = ratings, link = "probit", nAGQ = 25)$logLik,
  graded_loglik = -graded$objective, discrimination = exp(graded$par[1:7])
)

packages <- c("ordinal", "survey", "mitools", "mgcv", "Hmisc")
versions <- c(R.version.string, paste(packages, sapply(packages, function(one) format(packageVersion(one)))))
jsonlite::write_json(
  list(made_with = versions, latent = latent, survey = survey, trial = trial, prediction = prediction, raters = raters),
  "tests/docs/studies/r.json", auto_unbox = TRUE, digits = 8, pretty = TRUE
)
