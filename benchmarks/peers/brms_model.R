# Print brms's Stan program and data for the published model, as JSON.
# Usage: Rscript brms_model.R LINK < responses.json
suppressMessages(library(brms))

codes <- jsonlite::fromJSON(file("stdin"))
long <- data.frame(y = c(codes), person = c(row(codes)), item = c(col(codes)))
model <- bf(
  y ~ exp(loga) * (theta - b),
  theta ~ 0 + (1 | person), b ~ 1 + (1 | item), loga ~ 1 + (1 | item),
  nl = TRUE, family = bernoulli(commandArgs(trailingOnly = TRUE))
)
priors <- prior(constant(1), class = sd, nlpar = theta) +
  prior(normal(0, 1), nlpar = b) + prior(lognormal(0.25, 0.5), class = sd, nlpar = b) +
  prior(normal(0, 0.5), nlpar = loga) + prior(exponential(3), class = sd, nlpar = loga)

code <- stancode(model, long, prior = priors, normalize = FALSE)
data <- standata(model, long, prior = priors)
cat(jsonlite::toJSON(list(code = as.character(code), data = unclass(data)), auto_unbox = TRUE))
