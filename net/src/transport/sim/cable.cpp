#include "cable.hpp"

#include <adverb/runtime/detail/timer.hpp>

#include <algorithm>

namespace adverb::detail::sim {
namespace {

error link_is_down() { return error{errc::disconnected}.with_cause("the simulated link is down"); }

duration up_to(duration longest, random_source& random) noexcept {
  const auto ticks = static_cast<std::uint64_t>(std::max(longest, duration::zero()).count());
  return duration{static_cast<duration::rep>(random.below(ticks))};
}

/// Mostly all of it, and now and then any part.
std::size_t some_of(std::size_t count, random_source& random) noexcept {
  return random.one_in(4) ? 1 + random.below(count) : count;
}

/// What a link must hold in order to stay busy.
std::size_t bandwidth_delay_product(const simulation_options& options) noexcept {
  const double bytes = static_cast<double>(options.bytes_per_second) *
                       std::chrono::duration<double>{options.longest_delay}.count();
  return static_cast<std::size_t>(std::clamp(bytes, 0.0, 1e12));
}

}  // namespace

class cable::plug_end final : public byte_link {
 public:
  plug_end(cable& whole, terminal& own, terminal& other) noexcept
      : cable_(&whole), own_(own), other_(other) {
    own_.plugged = this;
  }
  ~plug_end() override {
    own_.plugged = nullptr;
    cable_->hang_up(own_, other_);
  }

  void start(callback<> on_ready) override {
    on_ready_ = on_ready;
    wake_at(now());
  }

  void stop() noexcept override {
    on_ready_.reset();
    alarm_.cancel();
  }

  [[nodiscard]] bool hung_up() const noexcept override { return own_.dead || other_.dead; }
  [[nodiscard]] bool drained() const noexcept override { return false; }
  result<std::size_t> read(std::span<iovec> into) override {
    return cable_->read(own_, other_, into);
  }
  result<std::size_t> write(std::span<iovec> from) override {
    return cable_->write(own_, other_, from);
  }

  void wake_at(time_point time) {
    if (!on_ready_ || (alarm_.running() && alarm_time_ <= time)) return;
    alarm_.start(alarm_time_ = time);
  }

 private:
  void ring() {
    if (const auto next = cable_->next_arrival(own_); next > now()) wake_at(*next);
    (*on_ready_)();
  }

  counted_ptr<cable> cable_;
  terminal& own_;
  terminal& other_;
  std::optional<callback<>> on_ready_;
  time_point alarm_time_;
  timer alarm_{callback<>::to<&plug_end::ring>(this)};
};

cable::cable(link_names names, const simulation_options& options, random_source& random) noexcept
    : names_(std::move(names)),
      faults_(options.faults),
      longest_delay_(std::max(options.longest_delay, duration::zero())),
      bytes_per_second_(options.bytes_per_second),
      random_(&random),
      capacity_((std::size_t{4096} << random.below(8)) + bandwidth_delay_product(options)) {}

std::unique_ptr<byte_link> cable::plug(role side) {
  const auto index = static_cast<std::size_t>(side);
  return std::make_unique<plug_end>(*this, sides_[index], sides_[1 - index]);
}

result<std::size_t> cable::read(terminal& own, terminal& other, std::span<iovec> into) {
  if (own.dead) return link_is_down();
  const std::optional<time_point> arrival = next_arrival(own);
  if (!arrival) return 0U;
  if (*arrival > now()) {
    own.plugged->wake_at(*arrival);
    return 0U;
  }
  std::vector<std::byte>& bytes = own.incoming.front().bytes;
  if (bytes.empty()) return error{errc::disconnected}.with_cause("the peer closed the connection");

  std::span<const std::byte> rest{bytes.data(), some_of(bytes.size(), *random_)};
  const std::size_t given = rest.size();
  for (const iovec& vector : into) {
    const std::size_t length = std::min(vector.iov_len, rest.size());
    std::copy_n(rest.data(), length, static_cast<std::byte*>(vector.iov_base));
    rest = rest.subspan(length);
  }
  const std::size_t count = given - rest.size();
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(count));
  if (bytes.empty()) own.incoming.pop_front();
  if (std::exchange(own.incoming_bytes, own.incoming_bytes - count) == capacity_ &&
      other.plugged != nullptr) {
    other.plugged->wake_at(now());
  }
  return count;
}

result<std::size_t> cable::write(terminal& own, terminal& other, std::span<iovec> from) {
  if (!own.dead) strike(own, other);
  if (own.dead) return link_is_down();
  std::size_t wanted = 0;
  for (const iovec& vector : from) wanted += vector.iov_len;
  wanted = std::min(wanted, capacity_ - other.incoming_bytes);
  if (wanted == 0) return 0U;

  // A greeting is written once, to a link that has room for it.
  const std::size_t count = wanted <= 256 ? wanted : some_of(wanted, *random_);
  std::vector<std::byte> bytes;
  for (const iovec& vector : from) {
    const auto* const start = static_cast<const std::byte*>(vector.iov_base);
    bytes.insert(bytes.end(), start, start + std::min(vector.iov_len, count - bytes.size()));
  }
  send(other, std::move(bytes));
  return count;
}

void cable::strike(terminal& own, terminal& other) noexcept {
  if (random_->one_in(faults_.cut_link)) cut();
  if (random_->one_in(faults_.partition))
    silence_until(deadline_after(up_to(faults_.longest_partition, *random_)));
  if (random_->one_in(faults_.killed_peer)) hang_up(own, other);
}

void cable::send(terminal& to, std::vector<std::byte> bytes) {
  if (to.dead) return;
  to.incoming_bytes += bytes.size();
  if (bytes_per_second_ == 0) {
    to.incoming.push_back({deadline_after(up_to(longest_delay_, *random_)), std::move(bytes)});
  } else {
    send_paced(to, bytes);
  }
  if (to.plugged != nullptr) to.plugged->wake_at(*next_arrival(to));
}

void cable::send_paced(terminal& to, std::span<const std::byte> bytes) {
  // About 4 ms of the link's time: the reader sees steady progress, and a run takes few steps.
  const std::size_t longest = std::clamp<std::size_t>(bytes_per_second_ / 256, 1024, 16'384);
  to.busy_until = std::max(to.busy_until, now());
  // At least once, for the end of the stream.
  for (bool more = true; more; more = !bytes.empty()) {
    const std::span<const std::byte> part = bytes.first(std::min(bytes.size(), longest));
    bytes = bytes.subspan(part.size());
    to.busy_until += std::chrono::nanoseconds{part.size() * std::nano::den / bytes_per_second_};
    const duration delay = longest_delay_ - up_to(longest_delay_ / 8, *random_);
    to.incoming.push_back({to.busy_until + std::min(delay, time_point::max() - to.busy_until),
                           {part.begin(), part.end()}});
  }
}

void cable::hang_up(terminal& own, terminal& other) noexcept {
  if (std::exchange(own.dead, true)) return;
  own.incoming.clear();
  own.incoming_bytes = 0;
  send(other, {});
}

void cable::cut() noexcept {
  for (terminal& side : sides_) {
    side.dead = true;
    if (side.plugged != nullptr) side.plugged->wake_at(now());
  }
}

void cable::kill(role side) noexcept {
  const auto index = static_cast<std::size_t>(side);
  terminal& own = sides_[index];
  hang_up(own, sides_[1 - index]);
  if (own.plugged != nullptr) own.plugged->wake_at(now());
}

void cable::abandon() noexcept {
  for (terminal& side : sides_) side.dead = true;
}

void cable::silence_until(time_point time) noexcept {
  silent_until_ = std::max(silent_until_, time);
}

std::optional<time_point> cable::next_arrival(const terminal& at) const noexcept {
  if (at.incoming.empty()) return std::nullopt;
  return std::max(at.incoming.front().arrival, silent_until_);
}

}  // namespace adverb::detail::sim
