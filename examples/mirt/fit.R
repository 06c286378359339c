library(mirt)

# Fit the 2PL by marginal maximum likelihood, with standard errors and EAP scores.
fit_mirt <- function(evidence) {
  # At mirt's default TOL of 1e-4, EM can stop over 0.005 from the maximum.
  fit <- mirt(evidence$responses, 1, "2PL", SE = TRUE, TOL = 1e-6, verbose = FALSE)
  items <- head(coef(fit, printSE = TRUE), -1) # the last element describes the group
  get_column <- function(row, column) sapply(items, function(item) item[row, column])
  scores <- fscores(fit, "EAP", full.scores.SE = TRUE)
  list(
    parameters = list(a = get_column("par", "a1"), d = get_column("par", "d")),
    standard_errors = list(
      a = get_column("SE", "a1"), d = get_column("SE", "d"), theta = scores[, "SE_F1"]
    ),
    theta = scores[, "F1"],
    converged = extract.mirt(fit, "converged")
  )
}
