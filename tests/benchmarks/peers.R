# Rscript peers.R PEER CSV FORMULA LINK SCALE PROFILE: prints the best time and the log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
package <- switch(peer, orm = , `rms::validate` = "rms", svyolr = "survey", bam = "mgcv", brglm2 = , glmmTMB = , glmnet = peer, "ordinal")
suppressMessages(library(package, character.only = TRUE))
data <- data.table::fread(arguments[2], data.table = FALSE, stringsAsFactors = TRUE)
if (peer %in% c("clm", "clmm", "clmm, Laplace", "svyolr")) data$y <- ordered(data$y)
model <- as.formula(arguments[3])
call <- switch(peer,
  orm = bquote(orm(.(model), data = data, y.precision = 15)),
  bam = bquote(bam(.(model), data = data, family = ocat(R = 5), discrete = TRUE)),
  brglm2 = bquote(glm(.(model), binomial, data, method = "brglmFit")),
  glmnet = bquote(cv.glmnet(as.matrix(data[names(data) != "y"]), data$y, family = "binomial")),
  `rms::validate` = bquote(lrm(.(model), data = data, x = TRUE, y = TRUE)),
  svyolr = bquote(svyolr(.(model), svrepdesign(
    data = data, weights = ~weight, repweights = "rep[0-9]+", type = "Fay", rho = 0.5, mse = TRUE
  ))),
  clmm = bquote(clmm(.(model), data = data, nAGQ = 10)),
  `clmm, Laplace` = bquote(clmm(.(model), data = data)),
  glmmTMB = bquote(glmmTMB(.(model), data, binomial)),
  clm = bquote(clm(.(model), data = data, link = .(arguments[4])))
)
if (arguments[5] != "") call$scale <- as.formula(arguments[5])

times <- c()
while (sum(times) < 2 && length(times) < 200) {
  start <- Sys.time()
  fit <- suppressMessages(suppressWarnings(eval(call)))
  if (arguments[6] == "True") confint(fit)
  if (peer == "rms::validate") validate(fit, B = 200)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
# bam has another basis and glmnet other folds, so they do not maximize the same thing. A survey has no likelihood.
cat(sprintf("\n%.6f %.6f\n", min(times), if (peer %in% c("bam", "glmnet", "svyolr")) NaN else as.numeric(logLik(fit))))
