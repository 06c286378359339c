# Fit the two-time two-tier model with mirt, and print its CPU time and log-likelihood as JSON.
# Usage: Rscript bfactor.R QUADRATURE_POINTS < responses.json   (people by time-major items)
suppressMessages(library(mirt))

codes <- as.data.frame(jsonlite::fromJSON(file("stdin")))
n <- ncol(codes) / 2
equal <- sprintf(
  "(%1$d, %2$d, a1, a2), (%1$d, %2$d, a%3$d), (%1$d, %2$d, d)", 1:n, n + 1:n, 2 + 1:n
)
model <- mirt.model(sprintf(
  "T1 = 1-%d\nT2 = %d-%d\nCOV = T2*T2, T1*T2\nMEAN = T2\nCONSTRAIN = %s",
  n, n + 1, 2 * n, paste(equal, collapse = ", ")
))
points <- as.integer(commandArgs(trailingOnly = TRUE))
time <- system.time(fit <- bfactor(codes, rep(1:n, 2), model, quadpts = points, verbose = FALSE))
cat(jsonlite::toJSON(
  list(seconds = sum(time[1:2]), log_lik = extract.mirt(fit, "logLik")),
  auto_unbox = TRUE, digits = 6
))
