// The record of slow verbs, and their delay.

#include <map>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

struct logs {
  std::map<const call_log*, std::vector<call>> open;
};

}  // namespace

shared_settings begin(const ibv_context* context, call made) {
  made.device = context->device->name;
  made.thread = std::this_thread::get_id();
  {
    const locked<logs> all;
    for (auto& [log, calls] : all->open) calls.push_back(made);
  }
  shared_settings device = settings_of(context);
  std::chrono::microseconds delay = device->delay;
  if (made.what == verb::register_memory || made.what == verb::deregister_memory)
    delay += device->registration_delay;
  std::this_thread::sleep_for(delay);
  return device;
}

call_log::call_log() {
  locked<logs> { } -> open.try_emplace(this); }
call_log::~call_log() {
  locked<logs> { } -> open.erase(this); }

std::vector<call> call_log::calls() const {
  return locked<logs> { } -> open.at(this); }

std::vector<call> call_log::calls(verb only) const {
  std::vector<call> chosen = calls();
  std::erase_if(chosen, [only](const call& each) { return each.what != only; });
  return chosen;
}

void call_log::clear() {
  locked<logs> { } -> open.at(this).clear(); }

}  // namespace adverb::test::shim
