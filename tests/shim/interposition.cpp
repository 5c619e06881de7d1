#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "shim/internals.hpp"

namespace adverb::test::shim {

void* next_definition(const char* name) {
  // Some versions of dlsym prefer the obsolete IBVERBS_1.0, whose structures differ.
  void* found = ::dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
  if (found == nullptr) found = ::dlsym(RTLD_NEXT, name);
  if (found == nullptr) die(std::string{"rdma-core has no "} + name);
  return found;
}

void die(std::string_view reason) {
  std::fprintf(stderr, "NIC shim: %.*s\n", static_cast<int>(reason.size()), reason.data());
  std::abort();
}

std::string library_path() {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&library_path), &own);
  return own.dli_fname;
}

}  // namespace adverb::test::shim
