#include <adverb/runtime/event.hpp>
#include <adverb/runtime/reactor_group.hpp>

#include <fmt/format.h>

#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <thread>
#include <tuple>

#include "mail_queue.hpp"
#include "quiet_thread.hpp"

namespace adverb {
namespace {

constexpr literal starting = "start a group of reactors";
constexpr std::size_t most_reactors = 1024;

struct group_place {
  const reactor_group* group = nullptr;
  std::size_t index = 0;
};

constinit thread_local group_place this_thread_place;

/// Room for the 8192 CPUs that Linux supports. One `cpu_set_t` has room for 1024.
using cpu_mask = std::array<cpu_set_t, 8>;

std::vector<std::size_t> allowed_cpus() {
  cpu_mask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    throw exception{error::from_errno(errno, starting)};
  }
  std::vector<std::size_t> cpus;
  for (std::size_t cpu = 0; cpu < mask.size() * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

/// As `taskset` writes them: "0,2-3".
std::string as_ranges(const std::vector<std::size_t>& ascending) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1] == ascending[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", ascending[first]);
    if (last > first) text += fmt::format("-{}", ascending[last]);
  }
  return text;
}

void check_allowed(const std::vector<std::size_t>& named, const std::vector<std::size_t>& allowed) {
  for (const std::size_t cpu : named) {
    if (std::ranges::binary_search(allowed, cpu)) continue;
    throw exception{error{errc::invalid_argument, starting}
                        .with_cause("this thread may not run on CPU {}", cpu)
                        .with_remedy(fmt::format("choose among CPUs {}", as_ranges(allowed)))};
  }
}

void pin_this_thread(std::size_t cpu) {
  cpu_mask mask{};
  CPU_SET_S(cpu, sizeof mask, mask.data());
  if (::sched_setaffinity(0, sizeof mask, mask.data()) != 0) {
    throw exception{error::from_errno(errno, starting).with_cause("CPU {}", cpu)};
  }
}

}  // namespace

class reactor_group::member : detail::pinned {
 public:
  member(group_place place, std::optional<std::size_t> cpu, reactor_options options) {
    std::promise<mailbox> started;
    std::future<mailbox> address = started.get_future();
    thread_ = detail::start_quiet_thread<std::jthread>(&member::run, this, place, cpu, options,
                                                       std::move(started))
                  .value();
    mail_ = address.get();
  }

  ~member() { dismiss(); }

  void dismiss() {
    mail_->post([this] { dismissed_.set(); });
  }

  void join() { thread_.join(); }
  [[nodiscard]] const mailbox& mail() const noexcept { return *mail_; }

 private:
  void run(group_place place, std::optional<std::size_t> cpu, reactor_options options,
           std::promise<mailbox> started) {
    this_thread_place = place;
    std::optional<reactor> own;
    try {
      if (cpu) pin_this_thread(*cpu);
      own.emplace(options);
    } catch (...) {
      return started.set_exception(std::current_exception());
    }
    started.set_value(own->mailbox());
    // A task may call `request_stop`, which ends this wait but must not end the reactor.
    while (!dismissed_.is_set()) own->run(wait_for_dismissal());
  }

  task<void> wait_for_dismissal() { static_cast<void>(co_await dismissed_.wait()); }

  event dismissed_;
  std::optional<mailbox> mail_;
  std::jthread thread_;
};

reactor_group::reactor_group(reactor_group_options options) {
  const std::vector<std::size_t> allowed = allowed_cpus();
  check_allowed(options.cpus, allowed);
  if (options.count > most_reactors) {
    throw exception{error{errc::too_large, starting}.with_cause("count is {}, and may be {}",
                                                                options.count, most_reactors)};
  }
  const std::vector<std::size_t>& cpus = options.cpus.empty() ? allowed : options.cpus;
  const std::size_t count = options.count == 0 ? cpus.size() : options.count;
  const bool pins = !options.cpus.empty() || count == allowed.size();
  for (std::size_t i = 0; i < count; ++i) {
    const std::optional cpu = pins ? std::optional{cpus[i % cpus.size()]} : std::nullopt;
    members_.push_back(std::make_unique<member>(group_place{this, i}, cpu, options.reactor));
  }
}

reactor_group::~reactor_group() {
  // A child of `fork` has none of the threads, and may have given their stacks to others.
  if (detail::mail_queue::of(members_.front()->mail()).is_inherited()) {
    for (auto& each : members_) std::ignore = each.release();
    return;
  }
  // All stop side by side, and none goes while another's task may still look it up.
  for (const auto& each : members_) each->dismiss();
  for (const auto& each : members_) each->join();
}

const mailbox& reactor_group::operator[](std::size_t index) const noexcept {
  detail::expects(index < size(), "a reactor's index must be below the size of its group");
  return members_[index]->mail();
}

std::optional<std::size_t> reactor_group::current_index() const noexcept {
  if (this_thread_place.group != this) return std::nullopt;
  return this_thread_place.index;
}

}  // namespace adverb
