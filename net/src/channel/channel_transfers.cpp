// The awaiters that hand a channel's one-sided operations to its pacer.

#include <adverb/net/channel.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>

#include <array>

#include "channel_state.hpp"

namespace adverb {
namespace detail {
namespace {

/// The local slices of one operation, each with its stretch of the remote slice.
class operation_parts {
 public:
  operation_parts(std::span<const registered_slice> local, const one_sided_terms& terms) noexcept {
    for (const registered_slice& slice : local) {
      if (slice.size() == 0) break;
      parts_[count_++] = {slice, {terms.address + bytes_, slice.size(), terms.key}};
      bytes_ += slice.size();
    }
  }

  [[nodiscard]] std::span<const transfer> list() const noexcept { return {parts_.data(), count_}; }
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

 private:
  std::array<transfer, most_elements> parts_;
  std::size_t count_ = 0;
  std::uint64_t bytes_ = 0;
};

class paced_operation final : public paced_wait {
 public:
  paced_operation(channel_state& channel, const one_sided_terms& terms,
                  std::span<const registered_slice> local, callback<bool&> post_whole) noexcept
      : channel_(channel),
        post_whole_(post_whole),
        parts_(local, terms),
        job_(parts_.bytes() <= transfer_gate::small_bytes ? transfer_job::form::whole
                                                          : transfer_job::form::cut,
             terms.kind, parts_.list(), callback<>::to<&paced_operation::on_event>(this)) {
    job_.flags = terms.flags;
    job_.remote_key = terms.key;
  }

  paced_operation(paced_operation&&) = delete;
  ~paced_operation() override {
    if (posted_whole_) channel_.pacer().on_whole_done(job_);
  }

  [[nodiscard]] std::optional<result<work_completion>> outcome() const noexcept override {
    if (posted_whole_) return std::nullopt;
    if (const std::optional<error>& failure = job_.cursor.failure()) return *failure;
    return work_completion{0,
                           {.opcode_and_status = pack(job_.kind),
                            .byte_length = static_cast<std::uint32_t>(job_.bytes),
                            .queue_pair_number = channel_.connection().number()}};
  }

 private:
  void enqueue() noexcept override { channel_.pacer().start(job_); }
  void on_stop() noexcept override { channel_.pacer().stop(job_); }
  void report(const wait_report& above) const override {
    report_as(channel_.pacer().port().describe(job_.kind), above);
  }

  void on_event() noexcept {
    posted_whole_ = job_.shape == transfer_job::form::whole && !job_.cursor.failure();
    if (!posted_whole_) return wake();
    bool waits = false;
    post_whole_(waits);
    waits ? hand_over() : wake();
  }

  channel_state& channel_;
  callback<bool&> post_whole_;
  operation_parts parts_;
  transfer_job job_;
  bool posted_whole_ = false;
};

class list_transfer final : public waiter {
 public:
  list_transfer(transfer_pacer& pacer, opcode kind, std::span<const transfer> parts) noexcept
      : pacer_(pacer),
        job_(transfer_job::form::list, kind, parts, callback<>::to<&list_transfer::on_end>(this)) {}

  [[nodiscard]] bool await_ready() const noexcept { return job_.bytes == 0; }

  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> coroutine,
                     std::source_location where = std::source_location::current()) {
    stop_state& stop = stop_state_of(coroutine);
    pacer_.start(job_);
    suspend(coroutine, stop, where);
    if (stop.requested()) pacer_.stop(job_);
  }

  result<void> await_resume() const { return job_.cursor.outcome(); }

 private:
  void on_end() noexcept { wake(); }
  void on_stop() noexcept override { pacer_.stop(job_); }
  void report(const wait_report& above) const override {
    report_as(pacer_.port().describe(job_.kind), above);
  }

  transfer_pacer& pacer_;
  transfer_job job_;
};

task<result<void>> transfer_list(counted_ptr<channel_state> channel, opcode kind,
                                 std::span<const transfer> parts) {
  if (const result<void> valid = channel->pacer().port().check(kind, parts); !valid)
    co_return valid;
  list_transfer moving{channel->pacer(), kind, parts};
  co_return co_await moving;
}

}  // namespace

std::unique_ptr<paced_wait> paced_wait::make(const counted_ptr<channel_state>& channel,
                                             const one_sided_terms& terms,
                                             std::span<const registered_slice> local,
                                             callback<bool&> post_whole) noexcept try {
  auto made = std::make_unique<paced_operation>(*channel, terms, local, post_whole);
  channel->pacer().prepare_for(terms.key);
  return made;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace detail

task<result<void>> channel::read(std::span<const transfer> parts) {
  return detail::or_out_of_memory(
      "read", [&] { return detail::transfer_list(state_.share(), opcode::read, parts); });
}

task<result<void>> channel::write(std::span<const transfer> parts) {
  return detail::or_out_of_memory(
      "write", [&] { return detail::transfer_list(state_.share(), opcode::write, parts); });
}

}  // namespace adverb
