#include "nvme/queue.hpp"

#include <optional>
#include <vector>

namespace nvme {

using adverb::errc;
using adverb::error;
using adverb::result;
using adverb::task;

task<error> queue::serve(adverb::connection_request request) {
  // A command has at most two work requests outstanding: a WRITE and its response.
  const adverb::queue_pair_options options{
      .send_depth = 2U * asked_.entries, .receive_depth = asked_.entries, .max_elements = 1};
  ADVERB_CO_TRY(adverb::queue_pair connection, co_await request.prepare_async(options));
  result<adverb::region> memory = co_await connection.domain().allocate_async(
      std::uint64_t{slot::memory_bytes} * asked_.entries, adverb::access::read_target);
  if (!memory) co_return memory.error().with_peer(connection.peer_address());
  const error ending = co_await serve_slots(connection, *memory);
  co_await memory->deregister_async();
  co_return ending.with_peer(connection.peer_address());
}

task<error> queue::serve_slots(adverb::queue_pair& connection, adverb::registered_slice memory) {
  std::vector<slot> slots;
  slots.reserve(asked_.entries);
  for (std::uint64_t offset = 0; offset < memory.size(); offset += slot::memory_bytes) {
    slots.emplace_back(connection, memory.slice(offset, slot::memory_bytes), position_);
  }
  const auto acceptance = encode_acceptance(asked_);
  ADVERB_CO_TRY(co_await connection.establish(acceptance));

  // The first task to end sets the reason, and cancels the others.
  std::optional<error> ending;
  const auto run = [&](adverb::scope& tasks, task<error> work) -> task<void> {
    const error reason = co_await work;
    if (ending) co_return;
    ending = reason;
    on_ending();
    tasks.request_stop();
  };
  const auto start_all = [&](adverb::scope& tasks) {
    for (slot& each : slots) tasks.spawn(run(tasks, serve_slot(each, connection)));
    return run(tasks, watch_timer());
  };
  co_await adverb::with_scope(start_all);
  connection.abort();
  co_return *ending;
}

task<error> queue::serve_slot(slot& place, adverb::queue_pair& connection) {
  for (;;) {
    ADVERB_CO_TRY(const auto arrived, co_await place.arrival());
    if (arrived.opcode() != adverb::opcode::recv || arrived.byte_length() < command_bytes) {
      co_return error{errc::protocol_violation, "receive from"}.with_cause(
          "a message is not a command capsule");
    }
    const command given = place.received(arrived.byte_length());
    if (!given.has_valid_flags()) {
      ADVERB_CO_TRY(co_await place.answer({status::invalid_field}));
    } else if (stage_ == stage::connected && !given.is_connect()) {
      ADVERB_CO_TRY(co_await execute(place, given));
    } else if (stage_ == stage::unconnected && given.is_connect()) {
      ADVERB_CO_TRY(co_await answer_connect(place, given, connection));
    } else {
      ADVERB_CO_TRY(co_await place.answer({status::command_sequence_error}));
    }
  }
}

task<answered> queue::answer_connect(slot& place, command given, adverb::queue_pair& connection) {
  const data_location where = given.locate_data(direction::to_controller, connect_data_bytes);
  if (where.verdict != status::success) co_return co_await place.answer({where.verdict});

  stage_ = stage::connecting;
  std::span<const std::byte> data = where.in_capsule;
  if (data.empty()) {
    const adverb::registered_slice into = place.buffer().slice(0, connect_data_bytes);
    ADVERB_CO_TRY(co_await place.fetch(into, where.remote));
    data = into.bytes();
  }
  const std::variant<connect_request, completion> parsed = parse_connect(given, data, asked_);
  completion done;
  if (const auto* const request = std::get_if<connect_request>(&parsed)) {
    ADVERB_CO_TRY(done, co_await connect(*request, connection));
    if (done.outcome == status::success) position_.entries = request->queue_entries;
  } else {
    done = std::get<completion>(parsed);
  }
  stage_ = done.outcome == status::success ? stage::connected : stage::unconnected;
  co_return co_await place.answer(done);
}

void queue::restart_timer(adverb::duration limit) noexcept {
  timeout_ = limit;
  timer_restarted_.set();
}

task<error> queue::watch_timer() {
  for (;;) {
    timer_restarted_.reset();
    const result<void> restarted = co_await adverb::with_timeout(timeout_, timer_restarted_.wait());
    if (restarted) continue;
    co_return restarted.error()
        .with_operation("wait for")
        .with_cause(stage_ == stage::connected ? "the host sent no Keep Alive"
                                               : "the host did not connect its queue");
  }
}

}  // namespace nvme
