// ADVERB_TEST_KERNEL=5.15 or 5.19 makes io_uring refuse the set-up flags that came later, as such a
// kernel does. A program's own definition takes the place of liburing's.

#include <dlfcn.h>
#include <liburing.h>

#include <cstdlib>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int io_uring_queue_init_params(unsigned entries, io_uring* ring,
                                          io_uring_params* parameters) {
  const char* const value = std::getenv("ADVERB_TEST_KERNEL");
  const std::string_view kernel = value != nullptr ? value : "";
  if ((kernel == "5.15" && parameters->flags >= IORING_SETUP_SUBMIT_ALL) ||
      (kernel == "5.19" && parameters->flags >= IORING_SETUP_SINGLE_ISSUER)) {
    return -EINVAL;
  }
  const auto real =
      reinterpret_cast<decltype(&io_uring_queue_init_params)>(::dlsym(RTLD_NEXT, __func__));
  return real(entries, ring, parameters);
}
