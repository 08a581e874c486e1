# Writes OUTPUT, a C file with the script and the style of the HTML report, from those in FOLDER.
#
# A page that is one file cannot import, so the modules are joined into one. Their top-level names
# must differ, and only main.js, which comes last, may run anything as it loads.
file(GLOB modules ${FOLDER}/*.js)
list(FILTER modules EXCLUDE REGEX "/main\\.js$")
foreach(module ${modules} ${FOLDER}/main.js)
  file(READ ${module} text)
  string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  string(APPEND script "${text}\n")
endforeach()
file(WRITE ${OUTPUT}.js "${script}")

function(embed name path)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escapes "${digits}")
  file(APPEND ${OUTPUT} "const char ${name}[] = \"${escapes}\";\n")
endfunction()

file(WRITE ${OUTPUT} "")
embed(page_script ${OUTPUT}.js)
embed(page_style ${FOLDER}/page.css)
