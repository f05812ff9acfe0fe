# Times R code on a frame. Usage: Rscript driver.R FOLDER; sides.py describes the folder.
setwd(commandArgs(trailingOnly = TRUE))
request <- jsonlite::read_json("request.json", simplifyVector = TRUE)
if (!all(suppressMessages(vapply(request$packages, require, TRUE, character.only = TRUE)))) {
  quit(status = request$absent)
}
invisible(Sys.setlocale("LC_COLLATE", "C"))
options(warn = -1)

numbers <- file("frame", "rb")
columns <- lapply(request$columns, function(column) {
  values <- readBin(numbers, "double", request$rows)
  switch(column$kind,
    number = values,
    text = column$levels[values],
    factor = factor(column$levels[values], column$levels)
  )
})
close(numbers)

scope <- list2env(c(list(d = list2DF(columns)), request$given))
eval(str2expression(request$setup), scope)
code <- str2expression(request$code)
run <- function() {
  start <- Sys.time()
  answer <<- eval(code, new.env(parent = scope))
  as.double(Sys.time() - start, units = "secs")
}

# R has nothing to compile, so a slow first call is kept rather than thrown away as a warm-up.
times <- run()
if (times < request$slow) {
  times <- NULL
  while (length(times) < request$runs || sum(times) < request$budget) times <- c(times, run())
}

parts <- c(list(median(times)), if (identical(class(answer), "list")) answer else list(answer))
for (i in seq_along(parts)) {
  writeBin(as.double(as.matrix(parts[[i]])), sprintf("out%02d", i))
}
