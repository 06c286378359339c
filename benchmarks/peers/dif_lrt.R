# Fit two groups and test the first items by likelihood ratio. Standard input is from dif_speed.py.
# Usage: Rscript dif_lrt.R TESTED_ITEM_COUNT

request <- jsonlite::fromJSON(file("stdin"))
codes <- request$codes
colnames(codes) <- paste0("item", seq_len(ncol(codes)))
tested_items <- seq_len(as.integer(commandArgs(trailingOnly = TRUE)))
invisible(loadNamespace("mirt"))

fit_times <- system.time(
  fit <- mirt::multipleGroup(
    codes, 1, factor(request$groups),
    invariance = c("slopes", "intercepts", "free_means", "free_var"), verbose = FALSE
  )
)
test_times <- system.time(
  tests <- mirt::DIF(fit, c("a1", "d"), scheme = "drop", items2test = tested_items, verbose = FALSE)
)
seconds <- sum(fit_times[1:2]) + sum(test_times[1:2]) * ncol(codes) / length(tested_items)
cat(jsonlite::toJSON(list(seconds = seconds, statistics = tests$X2), auto_unbox = TRUE, digits = NA))
