#include <array>

#include "perf/trial.hpp"

namespace perf {
namespace {

using adverb::queue_pair;
using adverb::receive_request;
using adverb::result;
using adverb::task;

/// A SEND test keeps twice as many receives posted as its depth.
adverb::queue_pair_options options_for(trial how) {
  const auto depth = static_cast<std::uint32_t>(how.depth);
  const adverb::queue_pair_options usual;
  return {.send_depth = std::max(usual.send_depth, depth),
          .receive_depth = std::max(usual.receive_depth, 2 * depth)};
}

result<queue_pair> prepare_to_accept(arrival& peer, trial how) {
  return std::get<adverb::connection_request>(peer).prepare(options_for(how));
}

task<result<queue_pair>> connect(const destination& to, trial how) {
  adverb::queue_pair_options options = options_for(how);
  options.source = to.source;
  const std::string token = fmt::format("{}{}", token_prefix, to.token);
  co_return co_await adverb::connect(to.address, options, std::as_bytes(std::span{token}));
}

/// A ring of receives. Each is awaited in order, and reposted immediately.
class receive_ring {
 public:
  receive_ring(queue_pair& qp, adverb::registered_slice into, std::uint64_t count) {
    while (requests_.size() < count) requests_.emplace_back(qp.prepare_recv(into)).post().value();
  }

  auto next() noexcept { return requests_[next_].completion(); }
  result<void> post_again() noexcept {
    return requests_[std::exchange(next_, next_ + 1 == requests_.size() ? 0 : next_ + 1)].post();
  }

 private:
  std::vector<receive_request> requests_;
  std::size_t next_ = 0;
};

/// Sends one answer for every `depth` messages.
task<result<void>> answer_sends(arrival peer, trial how, std::uint64_t answer_size) {
  ADVERB_CO_TRY(queue_pair qp, prepare_to_accept(peer, how));
  ADVERB_CO_TRY(const adverb::region memory, trial_memory(qp.domain(), how));
  receive_ring receives{qp, memory, 2 * how.depth};
  // As in perftest, an answer's completion is awaited only when its request is reused.
  std::array answers{qp.prepare_send(memory.slice(0, answer_size)),
                     qp.prepare_send(memory.slice(0, answer_size))};
  ADVERB_CO_TRY(co_await qp.establish());
  for (std::uint64_t round = 0;; ++round) {
    for (std::uint64_t i = 0; i < how.depth; ++i) {
      const auto received = co_await receives.next();
      if (!received || !receives.post_again()) co_return {};
    }
    adverb::send_request& answer = answers[round % answers.size()];
    if (answer.in_flight()) static_cast<void>(co_await answer.completion());
    if (!answer.post()) co_return {};
  }
}

task<result<void>> echo_sends(arrival peer, trial how) {
  return answer_sends(std::move(peer), how, how.size);
}

task<result<void>> confirm_sends(arrival peer, trial how) {
  return answer_sends(std::move(peer), how, 0);
}

task<result<adverb::transport>> run_send_latency(const destination& to, trial how, meter& gauge) {
  ADVERB_CO_TRY(queue_pair qp, co_await connect(to, how));
  ADVERB_CO_TRY(const adverb::region memory, trial_memory(qp.domain(), how));
  receive_ring answers{qp, memory, 2};
  gauge.start();
  for (adverb::time_point began = gauge.begin(); gauge.running();
       began = gauge.end_and_begin(began)) {
    ADVERB_CO_TRY(co_await qp.send(memory.slice(0, how.size)));
    ADVERB_CO_TRY(co_await answers.next());
    ADVERB_CO_TRY(answers.post_again());
  }
  gauge.stop();
  co_return qp.transport();
}

/// Sends rounds of `depth` messages, at most two rounds ahead of the answers.
task<result<adverb::transport>> run_send_rate(const destination& to, trial how, meter& gauge) {
  ADVERB_CO_TRY(queue_pair qp, co_await connect(to, how));
  ADVERB_CO_TRY(const adverb::region memory, trial_memory(qp.domain(), how));
  receive_ring answers{qp, {}, 4};
  adverb::semaphore credits{2 * how.depth};
  std::uint64_t begun = 0;
  std::uint64_t confirmed = 0;
  const auto lane = [&]() -> task<void> {
    while (gauge.running() || begun % how.depth != 0) {
      ++begun;
      const adverb::time_point began = gauge.begin();
      (co_await credits.acquire()).value();
      (co_await qp.send(memory.slice(0, how.size))).value();
      gauge.end(began);
    }
  };
  // It runs beside the lanes, and throws as they do.
  const auto take_answers = [&](bool until_all_are_in) -> task<void> {
    for (; !until_all_are_in || confirmed < begun; confirmed += how.depth) {
      const auto answered = co_await answers.next();
      if (answered == adverb::errc::cancelled && !until_all_are_in) co_return;
      answered.value();
      answers.post_again().value();
      credits.release(how.depth);
    }
  };
  gauge.start();
  co_await adverb::when_any(run_lanes(how.depth, lane), take_answers(false));
  co_await take_answers(true);
  gauge.stop();
  co_return qp.transport();
}

task<result<void>> expose_memory(arrival peer, trial how) {
  ADVERB_CO_TRY(queue_pair qp, prepare_to_accept(peer, how));
  ADVERB_CO_TRY(const adverb::region memory, trial_memory(qp.domain(), how));
  ADVERB_CO_TRY(const adverb::remote_slice described, qp.describe(memory));
  const auto where = described.encode();
  ADVERB_CO_TRY(co_await qp.establish(where));
  static_cast<void>(co_await qp.wait_closed());
  qp.abort();  // The client must lose access before the memory is freed.
  co_return {};
}

task<result<adverb::transport>> run_one_sided(const destination& to, trial how, meter& gauge,
                                              adverb::opcode kind) {
  ADVERB_CO_TRY(queue_pair qp, co_await connect(to, how));
  const auto where = qp.peer_private_data().first(
      std::min(qp.peer_private_data().size(), adverb::remote_slice::wire_size));
  ADVERB_CO_TRY(const adverb::remote_slice exposed, adverb::remote_slice::decode(where));
  ADVERB_CO_TRY(const adverb::region memory, trial_memory(qp.domain(), how));
  const adverb::registered_slice local = memory.slice(0, how.size);
  const adverb::remote_slice remote = exposed.slice(0, how.size);
  const auto lane = [&]() -> task<void> {
    while (gauge.running()) {
      const adverb::time_point began = gauge.begin();
      if (kind == adverb::opcode::read) {
        (co_await qp.read(local, remote)).value();
      } else {
        (co_await qp.write(local, remote)).value();
      }
      gauge.end(began);
    }
  };
  gauge.start();
  co_await run_lanes(how.depth, lane);
  ADVERB_CO_TRY(co_await qp.flush(exposed));
  gauge.stop();
  co_return qp.transport();
}

task<result<adverb::transport>> run_writes(const destination& to, trial how, meter& gauge) {
  return run_one_sided(to, how, gauge, adverb::opcode::write);
}

task<result<adverb::transport>> run_reads(const destination& to, trial how, meter& gauge) {
  return run_one_sided(to, how, gauge, adverb::opcode::read);
}

}  // namespace

std::span<const test> verbs_tests() noexcept {
  static constexpr std::array tests{
      test{"send_lat", registered, run_send_latency, echo_sends, 1, true},
      test{"send_rate", registered, run_send_rate, confirm_sends, 128},
      test{"write_lat", registered, run_writes, expose_memory, 1},
      test{"write_rate", registered, run_writes, expose_memory, 128},
      test{"read_lat", registered, run_reads, expose_memory, 1},
      test{"read_rate", registered, run_reads, expose_memory, 128}};
  return tests;
}

}  // namespace perf
