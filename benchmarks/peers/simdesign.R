# Recovery of the 2PL in SimDesign and mirt: estimates, SEs and EAP scores.
# Usage: Rscript simdesign.R REPLICATIONS, with the design's levels as JSON on standard input
suppressMessages({
  library(SimDesign)
  library(mirt)
})

Generate <- function(condition, fixed_objects) {
  a <- rnorm(condition$items, 1.5, 0.5)
  d <- -a * rnorm(condition$items)
  theta <- matrix(rnorm(condition$persons))
  list(y = simdata(a, d, Theta = theta, itemtype = "2PL"), a = a, theta = theta)
}
Analyse <- function(condition, dat, fixed_objects) {
  fit <- mirt(dat$y, 1, "2PL", SE = TRUE, verbose = FALSE)
  a <- coef(fit, simplify = TRUE)$items[, "a1"]
  c(theta_mse = mean((fscores(fit, "EAP") - dat$theta)^2), a_bias = mean(a - dat$a))
}
Summarise <- function(condition, results, fixed_objects) {
  c(theta_rmse = sqrt(mean(results$theta_mse)), a_bias = mean(results$a_bias))
}

levels <- jsonlite::fromJSON(file("stdin"))
times <- system.time(results <- runSimulation(
  createDesign(persons = levels$n_persons, items = levels$n_items),
  as.integer(commandArgs(trailingOnly = TRUE)), Generate, Analyse, Summarise,
  seed = seq_len(length(levels$n_persons) * length(levels$n_items)),
  verbose = FALSE, save = FALSE, progress = FALSE
))
summary <- list(seconds = sum(times[1:2]), theta_rmse = mean(results$theta_rmse))
cat(jsonlite::toJSON(summary, auto_unbox = TRUE, digits = 4))
