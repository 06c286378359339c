# The R side of functions.py: shape the arguments and results of generators, methods and outcomes.

COLUMN_SEPARATOR <- "$" # a data frame `bank` is stored as the arrays `bank$a`, `bank$b`, ...
MAPPING_FIELDS <- c("parameters", "standard_errors", "intervals", "covariates", "values")
ESTIMATED_FIELDS <- c("theta", "p_values", "parameters", "standard_errors")

run_generator <- function(file_environment, name, options) {
  dataset <- shape_fields(call_function(file_environment, name, list(), options))
  if (is.data.frame(dataset[["responses"]])) {
    to_codes <- function(column) if (is.factor(column)) as.integer(column) - 1L else column
    dataset$responses <- do.call(cbind, lapply(dataset$responses, to_codes))
  }
  dataset
}

run_method <- function(file_environment, name, options, evidence, item_names) {
  evidence$responses[evidence$responses < 0] <- NA
  colnames(evidence$responses) <- item_names
  evidence$covariates <- restore_data_frames(evidence$covariates)
  result <- call_function(file_environment, name, list(evidence = evidence), options)
  is_several <- is.list(result) && is.null(names(result))
  lapply(if (is_several) result else list(result), shape_fields)
}

# Append to `read_log$paths` each field that the outcome reads from the estimate or the truth.
run_outcome <- function(file_environment, name, options, records, read_log) {
  for (record in names(records)) {
    fields <- records[[record]]
    for (field in intersect(names(fields), MAPPING_FIELDS)) {
      fields[[field]] <- log_reads(restore_data_frames(fields[[field]]), c(record, field), read_log)
    }
    records[[record]] <- log_reads(fields, record, read_log)
  }
  as_named_list(call_function(file_environment, name, records, options), "the result")
}

log_reads <- function(fields, path, read_log) {
  structure(fields, class = c("ogive_fields", "list"), path = path, read_log = read_log)
}

read_field <- function(fields, name, ...) {
  value <- .subset2(fields, name)
  if (is.character(name) && !is.data.frame(value)) {
    read_log <- attr(fields, "read_log")
    read_log$paths <- union(read_log$paths, list(as.list(c(attr(fields, "path"), name))))
  }
  value
}
registerS3method("$", "ogive_fields", read_field)
registerS3method("[[", "ogive_fields", read_field)

# Give the fields of an estimate or data set the forms that Python expects.
shape_fields <- function(fields) {
  if (!is.list(fields) || is.null(names(fields))) {
    stop("the result must be a named list (got ", class(fields)[1], ")", call. = FALSE)
  }
  fields <- as_named_list(fields, "the result")
  for (name in intersect(names(fields), MAPPING_FIELDS)) {
    mapping <- as_named_list(fields[[name]], name)
    is_interval <- name == "intervals"
    fields[[name]] <- if (is_interval) lapply(mapping, as_bounds) else split_data_frames(mapping)
  }
  for (name in intersect(names(fields), ESTIMATED_FIELDS)) {
    value <- fields[[name]]
    fields[[name]] <- if (name %in% MAPPING_FIELDS) lapply(value, as_array) else as_array(value)
  }
  fields
}

# Accept a named vector or list, or the columns of a matrix or data frame. Drop NULL elements.
as_named_list <- function(value, description) {
  has_columns <- is.matrix(value) && !is.null(colnames(value))
  elements <- as.list(if (has_columns) as.data.frame(value) else value)
  labels <- names(elements)
  if (length(elements) && (is.null(labels) || !all(nzchar(labels)) || anyDuplicated(labels))) {
    stop("every element of ", description, " needs a unique name", call. = FALSE)
  }
  elements <- Filter(Negate(is.null), elements)
  setNames(elements, as.character(names(elements)))
}

# A single column, as from mirt::fscores, becomes a vector.
as_array <- function(value) {
  if (is.data.frame(value)) value <- as.matrix(value)
  if (is.matrix(value) && ncol(value) == 1) value[, 1] else value
}

# Accept list(lower, upper), or two columns as from confint.
as_bounds <- function(value) {
  if (is.matrix(value) && ncol(value) == 2) value <- as.data.frame(value)
  if (is.list(value) && setequal(names(value), c("lower", "upper"))) {
    value <- value[c("lower", "upper")]
  }
  unname(lapply(value, as_array))
}

split_data_frames <- function(mapping) {
  for (name in names(Filter(is.data.frame, mapping))) {
    columns <- as.list(mapping[[name]])
    mapping[[name]] <- NULL
    mapping[paste0(name, COLUMN_SEPARATOR, names(columns))] <- columns
  }
  mapping
}

restore_data_frames <- function(mapping) {
  labels <- as.character(names(mapping))
  positions <- regexpr(COLUMN_SEPARATOR, labels, fixed = TRUE)
  is_column <- positions > 1
  columns <- setNames(mapping, substring(labels, positions + 1))[is_column]
  frames <- split(columns, substr(labels, 1, positions - 1)[is_column])
  c(mapping[!is_column], lapply(frames, data.frame, check.names = FALSE))
}
