#pragma once

#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/memory_range.hpp>
#include <adverb/verbs/protection_domain.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace adverb::detail {

/// Why a connection of the built-in device can't use memory that the CPU can't touch.
[[nodiscard]] error unreachable_memory_error() noexcept;

/// Makes the regions that the library needs for one connection. They are registered with its device
/// alone, may be made and destroyed on any thread, and must outlive the requests that use them.
class connection_memory {
 public:
  connection_memory(protection_domain domain, const device& on) noexcept;

  [[nodiscard]] const protection_domain& domain() const noexcept { return domain_; }
  [[nodiscard]] std::size_t device_index() const noexcept { return device_index_; }
  [[nodiscard]] driver& device_driver() const noexcept { return *driver_; }
  [[nodiscard]] bool is_slow() const noexcept { return driver_->is_slow; }

  /// Buffers that are read only after a completion, and so need no order among the device's writes.
  result<region> allocate(std::uint64_t size, access allowed) const;
  result<region> register_range(const memory_range& range, access allowed) const;
  /// A region for READs into `plain`, if a live one of the program's holds it and can take them.
  [[nodiscard]] std::optional<region> share_read_target(const registered_slice& plain) const;

  /// What is behind a slice of any domain, or behind plain memory.
  [[nodiscard]] memory_range range_of(const registered_slice& memory) const noexcept;
  /// Fails if the device can't reach it.
  result<void> check_reach(const memory_range& range) const noexcept;
  [[nodiscard]] region_keys::pair keys_of(const registered_slice& memory) const noexcept {
    return origin_of(memory).region->by_device[device_index_];
  }

  /// Gives the `result` of `call()`, which runs off the reactor if the device is slow.
  template <class Call>
  task<std::invoke_result_t<Call&>> run(Call call) const {
    return is_slow() ? off_reactor(std::move(call)) : run_here(std::move(call));
  }

  /// These let go of something in the same way, with nobody waiting. In a borrowed domain they
  /// block.
  void dispose(std::shared_ptr<void> object) const noexcept;
  void dispose(region allocated, std::shared_ptr<void> until_freed = {}) const noexcept;

 private:
  template <class Call>
  static task<std::invoke_result_t<Call&>> run_here(Call call) {
    co_return call();
  }

  protection_domain domain_;
  std::size_t device_index_;
  driver* driver_;
};

/// `connection_memory::allocate` for code that runs from callbacks.
class background_allocation : pinned {
 public:
  explicit background_allocation(callback<result<region>&> on_done) noexcept : on_done_(on_done) {}
  ~background_allocation() { cancel(); }

  /// Calls back before it returns, unless the device is slow. After `cancel` it holds
  /// `until_freed` for as long as the memory lasts.
  void start(const connection_memory& memory, std::uint64_t size, access allowed,
             std::shared_ptr<void> until_freed = {}) noexcept;
  [[nodiscard]] bool running() const noexcept { return job_ != nullptr; }
  /// It won't call back.
  void cancel() noexcept;

 private:
  struct job {
    connection_memory memory;
    std::shared_ptr<void> until_freed;
    std::optional<result<region>> outcome;
  };

  void report() noexcept;

  callback<result<region>&> on_done_;
  std::shared_ptr<job> job_;
  std::unique_ptr<slow_call> call_;
};

}  // namespace adverb::detail
