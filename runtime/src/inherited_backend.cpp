#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>

#include "backend.hpp"

namespace adverb::detail {
namespace {

class backend_without_kernel final : public backend {
 public:
  std::uint32_t add_watch(int /*fd*/, poll_events /*wanted*/,
                          callback<poll_events> /*on_ready*/) override {
    return 0;
  }
  void remove_watch(std::uint32_t /*ticket*/) noexcept override {}
  bool reap() override { return false; }
  void sleep(std::optional<time_point> /*deadline*/) override { refuse(); }
  task<result<std::size_t>> perform(file_request request) override {
    co_return perform_blocking(request);
  }
  int descriptor_for_host(int /*eventfd*/) override { refuse(); }
  [[nodiscard]] backend_info describe() const override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw exception{inherited_error("use a reactor")}; }
};

}  // namespace

backend& inherited_backend() noexcept {
  static never_destroyed<backend_without_kernel> instance;
  return *instance;
}

}  // namespace adverb::detail
