# The prefix keeps these apart from what a host project finds for itself.
pkg_check_modules(adverb_liburing REQUIRED IMPORTED_TARGET liburing>=2.3)
pkg_check_modules(adverb_libibverbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(adverb_librdmacm REQUIRED IMPORTED_TARGET librdmacm)
pkg_check_modules(adverb_libsodium REQUIRED IMPORTED_TARGET libsodium)
