# The R side of session.py: load plug-in files, call their functions, and capture conditions.

MAX_WARNING_COUNT <- 50
DEFAULT_SEARCH_PATH <- search()

# Source `filename` into a new environment, and return that environment.
#
# All files share one search path, on which one file's packages could mask another's. So the file
# is sourced with the other files' packages detached, and then imports the ones that it attached.
load_file <- function(filename) {
  imports <- new.env(parent = globalenv())
  file_environment <- new.env(parent = imports)
  imports$stop_estimation <- function(...) {
    stop(errorCondition(paste0(...), class = "estimation_error"))
  }
  imports$quit <- imports$q <- function(...) stop("a plug-in must not end the R session")
  imports$source <- function(file, local = FALSE, ...) {
    if (!is.environment(local)) local <- if (local) parent.frame() else file_environment
    base::source(file, local = local, ...)
  }
  provided_names <- ls(imports)
  other_packages <- list_attached_packages()
  for (package in other_packages) detach(package, character.only = TRUE, force = TRUE)
  on.exit(for (package in setdiff(rev(other_packages), search())) {
    suppressMessages(attachNamespace(sub("package:", "", package)))
  })
  suppressPackageStartupMessages(source(filename, local = file_environment, encoding = "UTF-8"))
  for (package in lapply(rev(list_attached_packages()), as.environment)) {
    lapply(setdiff(ls(package), provided_names), import_lazily, package, imports)
  }
  file_environment
}

import_lazily <- function(name, package, imports) {
  force(package)
  delayedAssign(name, package[[name]], assign.env = imports)
}

list_attached_packages <- function() {
  grep("^package:", setdiff(search(), DEFAULT_SEARCH_PATH), value = TRUE)
}

# Return the function's parameters, each as a list with its `default` unless it is required.
# A default that is not a finite literal is given as text. Return NULL if there is no such function.
describe_parameters <- function(file_environment, name) {
  definition <- get0(name, file_environment, mode = "function", inherits = FALSE)
  if (is.null(definition)) {
    return(NULL)
  }
  parameters <- as.list(formals(definition))
  lapply(parameters[names(parameters) != "..."], function(default) {
    if (identical(default, quote(expr = ))) {
      return(list())
    }
    text <- deparse1(default)
    if (is.language(default)) default <- type.convert(text, as.is = TRUE) # -1 is a call
    list(default = if (is.character(default) || all(is.finite(default))) default else text)
  })
}

# Pass `arguments` by position, and as symbols, so that an error's call shows no whole data set.
call_function <- function(file_environment, name, arguments, options) {
  definition <- setNames(list(get(name, file_environment, mode = "function")), name)
  symbols <- lapply(names(arguments), as.name)
  eval(as.call(c(as.name(name), symbols, options)), c(definition, arguments), file_environment)
}

# Call `action` from `seed`. Return its `warnings`, and its `value` or its `error`.
capture_conditions <- function(action, seed, ...) {
  set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  messages <- character()
  calls <- list()
  record_warning <- function(condition) {
    if (getOption("warn") >= 2) {
      return() # R turns it into an error
    }
    if (length(messages) < MAX_WARNING_COUNT) {
      messages <<- union(messages, trimws(conditionMessage(condition)))
    }
    tryInvokeRestart("muffleWarning")
  }
  result <- tryCatch(
    list(value = withCallingHandlers(
      action(...),
      warning = record_warning, error = function(condition) calls <<- sys.calls()
    )),
    error = function(condition) list(error = describe_error(condition, calls))
  )
  c(result, list(warnings = as.list(messages)))
}

describe_error <- function(condition, calls) {
  format_call <- function(call) strtrim(trimws(deparse(call, 200L, nlines = 1L)), 200)
  lines <- vapply(calls, format_call, "")
  is_evaluation <- startsWith(lines, "eval(") # the frames before the first one are ogive's own
  is_handler <- grepl("^(\\.handleSimpleError|h\\(|\\(function \\(condition)", lines)
  call <- conditionCall(condition)
  list(
    message = trimws(paste(conditionMessage(condition), collapse = "\n")),
    call = if (!is.null(call)) format_call(call),
    is_estimation_error = inherits(condition, "estimation_error"),
    traceback = as.list(lines[cumsum(is_evaluation) > 0 & !is_evaluation & !is_handler])
  )
}
