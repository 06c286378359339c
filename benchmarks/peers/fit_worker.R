# Fit by mirt or TAM, with SEs and EAP scores. Each line of input is a request from fits.py.
# Usage: Rscript fit_worker.R mirt|TAM

fit_mirt <- function(codes, request) {
  types <- c(Rasch = "Rasch", `2PL` = "2PL", `3PL` = "3PL", GRM = "graded", GPCM = "gpcm")
  fit <- mirt::mirt(
    codes, 1, types[[request$model]],
    SE = TRUE, quadpts = request$nodes, TOL = 1e-4 * request$tightening,
    technical = list(NCYCLES = 5000), verbose = FALSE
  )
  mirt::fscores(fit, "EAP", quadpts = request$nodes)
  mirt::extract.mirt(fit, "logLik")
}

# A TAM fit holds EAP scores, and SEs that ignore the covariances between parameters.
fit_tam <- function(codes, request) {
  control <- list(
    nodes = seq(-6, 6, length.out = request$nodes), maxiter = 5000, progress = FALSE,
    conv = 1e-4 * request$tightening, convD = 1e-3 * request$tightening
  )
  items <- seq_len(ncol(codes))
  fit <- switch(request$model,
    Rasch = TAM::tam.mml(codes, control = control, verbose = FALSE),
    `3PL` = TAM::tam.mml.3pl(
      codes,
      est.guess = items, guess = 0 * items + 0.15, control = control, verbose = FALSE
    ),
    TAM::tam.mml.2pl(codes, irtmodel = request$model, control = control, verbose = FALSE)
  )
  -fit$deviance / 2
}

fit <- list(mirt = fit_mirt, TAM = fit_tam)[[commandArgs(trailingOnly = TRUE)]]
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- jsonlite::fromJSON(line)
  values <- readBin(request$path, "integer", file.size(request$path), size = 1)
  codes <- matrix(values, ncol = request$items, byrow = TRUE)
  colnames(codes) <- paste0("item", seq_len(request$items))
  times <- system.time(capture.output(log_lik <- suppressWarnings(fit(codes, request))))
  result <- list(seconds = sum(times[1:2]), log_lik = log_lik)
  cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n")
  flush(stdout())
}
