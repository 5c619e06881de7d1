#pragma once

#include <adverb/adverb.hpp>

#include <cstdint>

#include "nvme/command.hpp"

namespace nvme {

/// The state of a queue that its completions report.
struct queue_position {
  std::uint16_t id;
  std::uint16_t entries;
  std::uint16_t head = 0;
};

/// One entry of a queue: the memory and the prepared work requests for one command at a time.
///
/// Answering a command reposts the receive, which invalidates the command's capsule. The reactor
/// posts receives before sends, so the host's next command always finds a receive, as iWARP
/// requires.
class slot {
 public:
  static constexpr std::uint32_t buffer_bytes = 4096;
  static constexpr std::uint32_t capsule_bytes = command_bytes + in_capsule_bytes;
  /// The size that `memory` must have. It is a multiple of a cache line.
  static constexpr std::uint32_t memory_bytes = buffer_bytes + capsule_bytes + 64;

  /// Posts the receive. If that fails, so does `arrival`.
  slot(adverb::queue_pair& connection, adverb::registered_slice memory, queue_position& position)
      : position_(position),
        can_invalidate_(connection.device().capabilities().remote_invalidation),
        buffer_(memory.slice(0, buffer_bytes)),
        capsule_(memory.slice(buffer_bytes, capsule_bytes)),
        response_(memory.slice(buffer_bytes + capsule_bytes, completion_bytes)),
        receive_(connection.prepare_recv(capsule_)),
        read_(connection.prepare_read(buffer_, {})),
        send_(connection.prepare_send(response_)),
        write_then_send_(connection.prepare_write(buffer_, {})) {
    write_then_send_.append(connection.prepare_send(response_));
    post_receive();
  }

  // `co_await` on any operation below returns `result<work_completion>`.

  auto arrival() noexcept { return receive_.completion(); }
  [[nodiscard]] command received(std::uint32_t length) const noexcept {
    return command{capsule_.bytes().first(length)};
  }
  /// For data that is not in the capsule.
  [[nodiscard]] adverb::registered_slice buffer() const noexcept { return buffer_; }

  /// `fetch` is an RDMA READ and `push` is an RDMA WRITE. The local slice sets the length.
  auto fetch(adverb::registered_slice into, adverb::remote_slice from) {
    aim(read_[0], into, from);
    return read_.execute();
  }
  auto push(adverb::registered_slice from, adverb::remote_slice to) {
    aim(write_then_send_[0], from, to);
    write_then_send_.set_post_count(1);
    return write_then_send_.execute();
  }

  auto answer(const completion& done) {
    finish(done, send_[0]);
    return send_.execute();
  }
  /// WRITEs the last of a command's data and sends a successful completion, with one doorbell.
  auto push_and_answer(adverb::registered_slice from, adverb::remote_slice to) {
    aim(write_then_send_[0], from, to);
    write_then_send_.set_post_count(2);
    finish({}, write_then_send_[1]);
    return write_then_send_.execute();
  }
  /// Takes the command off the queue, and never answers it.
  void hold() noexcept {
    advance_head();
    post_receive();
  }

 private:
  static void aim(adverb::send_work_request request, adverb::registered_slice local,
                  adverb::remote_slice remote) {
    request.sge(0).set(local);
    request.rdma().set(remote);
  }

  void advance_head() noexcept {
    if (++position_.head >= position_.entries) position_.head = 0;
  }

  void finish(const completion& done, adverb::send_work_request response) {
    advance_head();
    const command given = received(command_bytes);
    encode(done, {position_.id, position_.head, given.id()}, response_.bytes());
    // Without SEND with invalidate, the host must invalidate the rkey itself, which adds latency.
    if (can_invalidate_) response.set_invalidated_key(given.key_to_invalidate());
    post_receive();
  }

  /// Posting fails only after the connection has ended, and the next operation reports that.
  void post_receive() noexcept { static_cast<void>(receive_.post()); }

  queue_position& position_;
  bool can_invalidate_;
  adverb::registered_slice buffer_;
  adverb::registered_slice capsule_;
  adverb::registered_slice response_;
  adverb::receive_request receive_;
  adverb::send_request read_;
  adverb::send_request send_;
  adverb::send_request write_then_send_;
};

}  // namespace nvme
