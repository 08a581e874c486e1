# `make deb`: the installed tree as a Debian package, under /usr.
set(CPACK_GENERATOR DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The Sonde project")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_PACKAGE_DESCRIPTION "The sonde command, its probes, and the C libraries with their headers.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libncursesw6) # loaded at run time
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, libcapstone4 | libcapstone5")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "linux-perf, strace")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_STRIP_FILES ON)
include(CPack)
