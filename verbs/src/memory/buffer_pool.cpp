#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/verbs/buffer_pool.hpp>

#include <bit>
#include <limits>
#include <vector>

namespace adverb {

class detail::pool_state final : public counted {
 public:
  pool_state(region memory, const buffer_pool_options& options, std::uint64_t stride)
      : memory_(std::move(memory)),
        buffer_size_(options.buffer_size),
        stride_(stride),
        cells_(options.capacity) {
    free_.reserve(cells_.size());
    for (auto cell = cells_.rbegin(); cell != cells_.rend(); ++cell) free_.push_back(&*cell);
  }

  [[nodiscard]] std::size_t available() const noexcept { return free_.size(); }
  [[nodiscard]] bool retired() const noexcept { return retired_; }

  std::optional<pooled_buffer> take() noexcept {
    if (free_.empty()) return std::nullopt;
    // The last one returned is the likeliest to be in the cache.
    pool_cell* const cell = free_.back();
    free_.pop_back();
    cell->pool = counted_ptr{this};
    const registered_slice whole =
        memory_.slice(static_cast<std::uint64_t>(cell - cells_.data()) * stride_, buffer_size_);
    return pooled_buffer{{whole.bytes(), {origin_of(whole).region, cell}}};
  }

  void enqueue(buffer_pool::acquire_operation& waiter) noexcept { waiters_.push_back(waiter); }

  void give_back(pool_cell& cell) noexcept {
    free_.push_back(&cell);
    if (!waiters_.empty()) {
      waiters_.front().buffer_ = take();
      waiters_.pop_front().succeed();
    }
    if (on_return) (*on_return)();
  }

  void on_handle_gone() noexcept override {
    waiters_.fail_all(errc::closed);
    retired_ = true;
  }

  std::optional<callback<>> on_return;

 private:
  region memory_;
  std::uint64_t buffer_size_;
  std::uint64_t stride_;
  std::vector<pool_cell> cells_;
  std::vector<pool_cell*> free_;
  wait_list<buffer_pool::acquire_operation> waiters_;
  bool retired_ = false;
};

void detail::recycle(pool_cell& cell) noexcept { std::exchange(cell.pool, {})->give_back(cell); }

result<buffer_pool> buffer_pool::create(const protection_domain& domain,
                                        buffer_pool_options options) try {
  constexpr std::uint32_t smallest_page = 4096;
  constexpr literal operation = "create a buffer pool";
  if (options.buffer_size == 0 || options.capacity == 0) {
    return error{errc::invalid_argument, operation}.with_cause(
        "buffer_size and capacity must be at least 1");
  }
  if (!std::has_single_bit(options.alignment) || options.alignment > smallest_page) {
    return error{errc::invalid_argument, operation}.with_cause(
        "alignment must be a power of two up to {}", smallest_page);
  }
  if (options.buffer_size >
      (std::numeric_limits<std::uint64_t>::max() / options.capacity) - options.alignment) {
    return error{errc::too_large, operation}.with_cause("its size does not fit in 64 bits");
  }
  const std::uint64_t stride =
      (options.buffer_size + options.alignment - 1) / options.alignment * options.alignment;
  result<region> memory = domain.allocate(stride * options.capacity, options.allowed);
  if (!memory) return memory.error();
  return buffer_pool{detail::make_counted<detail::pool_state>(std::move(*memory), options, stride)};
} catch (const std::bad_alloc&) {
  return detail::out_of_memory("create a buffer pool");
}

buffer_pool::acquire_operation buffer_pool::acquire() noexcept {
  return acquire_operation{state_.share()};
}

std::optional<pooled_buffer> buffer_pool::try_acquire() noexcept { return state_->take(); }

void buffer_pool::call_on_return(std::optional<detail::callback<>> action) noexcept {
  state_->on_return = action;
}

std::uint32_t buffer_pool::available() const noexcept {
  return static_cast<std::uint32_t>(state_->available());
}

bool buffer_pool::acquire_operation::start() noexcept {
  if (pool_->retired()) return refuse(errc::closed);
  buffer_ = pool_->take();
  if (!buffer_) pool_->enqueue(*this);
  return buffer_.has_value();
}

result<pooled_buffer> buffer_pool::acquire_operation::await_resume() noexcept {
  if (!buffer_) return simple_wait::await_resume().error();
  return *std::exchange(buffer_, std::nullopt);
}

}  // namespace adverb
