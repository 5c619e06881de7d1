#include <adverb/adverb.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "common/payload.hpp"
#include "operations/operations.hpp"

namespace operations {
namespace {

using adverb::result;
using adverb::task;

constexpr std::chrono::seconds round_limit{10};

/// Each operation is a function that runs one round, leaves the resulting data in `actual_`, and
/// returns the time that the operation itself took.
class client {
 public:
  using round = task<result<adverb::duration>>;

  client(adverb::queue_pair qp, adverb::remote_slice exposed)
      : qp_(std::move(qp)),
        exposed_(exposed),
        expected_(qp_.domain().allocate(slot_bytes).value()),
        actual_(qp_.domain().allocate(slot_bytes, adverb::access::read_target).value()),
        prepared_write_(qp_.prepare_write(expected_, exposed_)) {}

  round send_and_recv(std::uint64_t /*slot*/) {
    const adverb::time_point start = adverb::now();
    // The receive is the first branch, so it is posted before the reply can arrive.
    const auto [received, sent] = co_await adverb::when_all(qp_.recv(actual_), qp_.send(expected_));
    ADVERB_CO_TRY(sent);
    ADVERB_CO_TRY(received);
    co_return adverb::now() - start;
  }

  round read(std::uint64_t slot) {
    sample::fill_pattern(expected_.bytes(), slot);
    const adverb::time_point start = adverb::now();
    ADVERB_CO_TRY(co_await qp_.read(actual_, remote(slot)));
    co_return adverb::now() - start;
  }

  round write(std::uint64_t slot) {
    const adverb::time_point start = adverb::now();
    ADVERB_CO_TRY(co_await qp_.write(expected_, remote(slot)));
    co_return co_await read_back(slot, adverb::now() - start);
  }

  /// The work request was built once. Only its ID and its remote address change between rounds.
  round prepared_write(std::uint64_t slot) {
    const adverb::time_point start = adverb::now();
    prepared_write_[0].set_id(slot);
    prepared_write_[0].rdma().set(remote(slot));
    ADVERB_CO_TRY(const auto done, co_await prepared_write_.execute());
    co_return co_await read_back(done.id(), adverb::now() - start);
  }

  /// Runs and verifies `count` rounds, each with new data, and prints a line.
  task<void> measure(std::string_view name, round (client::*operation)(std::uint64_t),
                     std::uint64_t count) {
    std::chrono::duration<double, std::micro> total{};
    for (std::uint64_t done = 0; done < count; ++done) {
      sample::fill_pattern(expected_.bytes(), next_pattern_++);
      round one = (this->*operation)(done % slot_count);
      const auto took = co_await adverb::with_timeout(round_limit, std::move(one));
      const auto checked = took ? sample::verify(actual_.bytes(), expected_.bytes()) : took.error();
      if (!checked) throw std::runtime_error{fmt::format("{}: {}", name, checked.error())};
      total += *took;
    }
    fmt::print("{:<24}verified {:>10.1f} us\n", name, total.count() / static_cast<double>(count));
  }

 private:
  adverb::remote_slice remote(std::uint64_t slot) const {
    return exposed_.slice(slot * slot_bytes, slot_bytes);
  }

  /// A READ sees the data of every earlier WRITE on the same connection.
  round read_back(std::uint64_t slot, adverb::duration write_took) {
    ADVERB_CO_TRY(co_await qp_.read(actual_, remote(slot)));
    co_return write_took;
  }

  adverb::queue_pair qp_;
  adverb::remote_slice exposed_;
  adverb::region expected_;
  adverb::region actual_;
  adverb::send_request prepared_write_;
  std::uint64_t next_pattern_ = slot_count;
};

/// Private data may arrive padded, so only its first bytes are decoded.
result<adverb::remote_slice> slice_in(std::span<const std::byte> welcome) {
  return adverb::remote_slice::decode(
      welcome.first(std::min(welcome.size(), adverb::remote_slice::wire_size)));
}

}  // namespace

task<result<void>> run(std::string address, std::uint64_t count) {
  ADVERB_CO_TRY(adverb::queue_pair qp, co_await adverb::connect(address, {.rnr_retry = 0}));
  ADVERB_CO_TRY(const adverb::remote_slice exposed, slice_in(qp.peer_private_data()));
  fmt::print("{} on device {}: mean latency of {} x {} bytes\n", qp.peer_address(),
             qp.device().name(), count, slot_bytes);

  client self{std::move(qp), exposed};
  // On iWARP the side that connects must send first.
  co_await self.measure("SEND + RECV round trip", &client::send_and_recv, count);
  co_await self.measure("READ", &client::read, count);
  co_await self.measure("WRITE", &client::write, count);
  co_await self.measure("WRITE, prepared", &client::prepared_write, count);
  co_return {};
}

}  // namespace operations
