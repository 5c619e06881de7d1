#include <adverb/runtime/internal/virtual_time.hpp>

#include "backend.hpp"

namespace adverb::detail {
namespace {

/// Descriptors are still the kernel's, so a wake-up that is lost in earnest is lost here too.
class virtual_backend final : public backend {
 public:
  explicit virtual_backend(virtual_time& clock) : clock_(clock) {}

  std::uint32_t add_watch(int fd, poll_events wanted, callback<poll_events> on_ready) override {
    return kernel_->add_watch(fd, wanted, on_ready);
  }
  void remove_watch(std::uint32_t ticket) noexcept override { kernel_->remove_watch(ticket); }

  /// Work takes a little time, or a task that keeps yielding would hold the clock still.
  bool reap() override {
    clock_.now += std::chrono::nanoseconds{100};
    return ++turns_ % 64 == 0 && kernel_->reap();
  }

  void sleep(std::optional<time_point> deadline) override {
    clock_.on_sleep();
    if (kernel_->reap()) return;
    // A timer that was set for ever is none. The margin keeps sums with `now()` from overflowing.
    constexpr time_point end_of_time = time_point::max() - std::chrono::years{1};
    if (!deadline || *deadline > end_of_time) return clock_.on_standstill();
    clock_.now = std::max(clock_.now, *deadline);
  }

  /// At once, since another thread's timing would differ from run to run.
  task<result<std::size_t>> perform(file_request request) override {
    co_return perform_blocking(request);
  }
  int descriptor_for_host(int eventfd) override { return kernel_->descriptor_for_host(eventfd); }
  [[nodiscard]] backend_info describe() const override { return kernel_->describe(); }

 private:
  virtual_time& clock_;
  std::unique_ptr<backend> kernel_ = make_epoll_backend();
  unsigned turns_ = 0;
};

}  // namespace

std::unique_ptr<backend> make_virtual_backend(virtual_time& clock) {
  return std::make_unique<virtual_backend>(clock);
}

}  // namespace adverb::detail
