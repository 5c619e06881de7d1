// Which settings hold for a device: those of the newest scope, or else of ADVERB_SHIM.

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

template <class Number>
Number number_in(std::string_view text) {
  Number value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc{} || end != text.data() + text.size())
    die("ADVERB_SHIM: '" + std::string{text} + "' is not a number");
  return value;
}

void parse(std::string_view text, bool& into) { into = text.empty() || number_in<int>(text) != 0; }
void parse(std::string_view text, int& into) { into = number_in<int>(text); }
void parse(std::string_view text, std::uint64_t& into) { into = number_in<std::uint64_t>(text); }
void parse(std::string_view text, std::string& into) { into = text; }

void parse(std::string_view text, std::chrono::microseconds& into) {
  into = std::chrono::microseconds{number_in<int>(text)};
}

template <class Enum>
void parse(std::string_view text, std::optional<Enum>& into) {
  into = static_cast<Enum>(number_in<int>(text));
}

void apply_word(std::string_view name, std::string_view value, settings& to) {
  bool known = name == "nic";
  if (known) to = nic();
  const auto field = [&](std::string_view its_name, auto& member) {
    if (name != its_name) return;
    parse(value, member);
    known = true;
  };
  field("reuse_keys", to.reuse_keys);
  field("no_windows", to.no_windows);
  field("dma_buf", to.dma_buf);
  field("scatter_to_cqe", to.scatter_to_cqe);
  field("thread_domains", to.thread_domains);
  field("delay", to.delay);
  field("registration_delay", to.registration_delay);
  field("round_sizes", to.round_sizes);
  field("largest_cq", to.largest_cq);
  field("send_queue_blocks", to.send_queue_blocks);
  field("max_mr_size", to.max_mr_size);
  field("gid_gaps", to.gid_gaps);
  field("port_mtu", to.port_mtu);
  field("port_state", to.port_state);
  field("zero_guid", to.zero_guid);
  field("efa", to.efa);
  field("query_error", to.query_error);
  field("queue_pair_error", to.queue_pair_error);
  field("registration_error", to.registration_error);
  field("sysfs", to.sysfs);
  if (!known) die("ADVERB_SHIM: there is no setting '" + std::string{name} + "'");
}

/// Removes what comes before `separator` from `text`, with the separator, and returns it.
std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

settings from_environment(std::string_view device) {
  const char* const variable = std::getenv("ADVERB_SHIM");
  settings result;
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    std::string_view value = take_until(',', rest);
    std::string_view name = take_until('=', value);
    const bool for_one = name.find(':') != std::string_view::npos;
    if (!for_one || take_until(':', name) == device) apply_word(name, value, result);
  }
  return result;
}

struct layer {
  const scoped_settings* owner;  ///< Null for the environment's.
  std::string device;            ///< Empty for all.
  shared_settings values;
};

struct layers {
  std::vector<layer> newest_first;
};

}  // namespace

settings nic() {
  return {.reuse_keys = true,
          .dma_buf = true,
          .scatter_to_cqe = true,
          .thread_domains = true,
          .registration_delay = std::chrono::microseconds{200},
          .round_sizes = true,
          .send_queue_blocks = 32768,
          .gid_gaps = true};
}

shared_settings settings_of(std::string_view device) {
  const locked<layers> all;
  for (const layer& each : all->newest_first) {
    if (each.device.empty() || each.device == device) return each.values;
  }
  all->newest_first.push_back(
      {nullptr, std::string{device}, std::make_shared<settings>(from_environment(device))});
  return all->newest_first.back().values;
}

scoped_settings::scoped_settings(const settings& all_devices) : scoped_settings("", all_devices) {}

scoped_settings::scoped_settings(std::string_view device, const settings& its_own) {
  {
    const locked<layers> all;
    all->newest_first.insert(all->newest_first.begin(),
                             {this, std::string{device}, std::make_shared<settings>(its_own)});
  }
  refresh_devices();
}

scoped_settings::~scoped_settings() {
  std::erase_if(
      locked<layers> {} -> newest_first, [this](const layer& each) { return each.owner == this; });
  refresh_devices();
}

}  // namespace adverb::test::shim
