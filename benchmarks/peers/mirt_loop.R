# Call a file's fit_mirt on each response matrix of the JSON array on stdin, in a bare loop.
# Usage: Rscript mirt_loop.R FILE
suppressMessages(source(commandArgs(trailingOnly = TRUE)))
codes <- jsonlite::fromJSON(file("stdin")) # (replication, person, item)
dimnames(codes) <- list(NULL, NULL, seq_len(dim(codes)[3]))
results <- apply(codes, 1, function(responses) fit_mirt(list(responses = responses)))
cat(jsonlite::toJSON(lapply(results, `[`, c("parameters", "converged")), digits = NA))
