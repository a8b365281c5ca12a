// qcomm._native, whose interface is in qcomm/_native.pyi. Nothing here works or waits with the GIL.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>
#include <qcomm/core/error.hpp>
#include <string_view>
#include <utility>

#include "calls.hpp"

namespace qcomm::python {
namespace {

namespace py = pybind11;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

/// Keeps an object for threads that may not hold the GIL.
std::shared_ptr<py::object> share(py::object object) {
  return {new py::object{std::move(object)}, [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

unsigned long main_thread = 0;

/// A collective's destructor waits for its worker, which may need the GIL. Python may also collect
/// it on that very worker, so other threads leave it to the main one. If Python cannot queue that,
/// the collective stays until exit.
struct DeleteWithoutGil {
  void operator()(Collective* collective) const {
    PyThread_get_thread_ident() == main_thread ? destroy(collective)
                                               : Py_AddPendingCall(destroy, collective);
  }

  static int destroy(void* collective) {
    const py::gil_scoped_release release;
    delete static_cast<Collective*>(collective);
    return 0;
  }
};

std::span<const std::byte> span_of(std::string_view bytes) {
  return std::as_bytes(std::span{bytes});
}

template <class Make>
py::bytes bytes_from(const Make& make) {
  const Bytes bytes = [&] {
    const py::gil_scoped_release release;
    return make();
  }();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Message>
py::list list_of(std::span<const Message> messages) {
  py::list list;
  for (const auto& message : messages) {
    void* const first = const_cast<std::byte*>(message.bytes.data());
    list.append(py::make_tuple(message.peer,
                               py::memoryview::from_memory(first, std::ssize(message.bytes))));
  }
  return list;
}

Transport connect(const py::object& messenger, double timeout) {
  const auto held = share(messenger);
  Group group{messenger.attr("rank").cast<int>(), messenger.attr("size").cast<int>(),
              [held](std::span<const Send> sends, std::span<const Receive> receives, int tag) {
                const py::gil_scoped_acquire gil;
                return share(held->attr("start")(list_of(sends), list_of(receives), tag));
              },
              [held](const Group::Work& work, detail::Seconds limit) {
                const py::gil_scoped_acquire gil;
                held->attr("wait")(*static_cast<py::object*>(work.get()),
                                   detail::in_milliseconds(limit).count());
              },
              [held](std::array<double, 2>& numbers) {
                const py::gil_scoped_acquire gil;
                numbers = held->attr("largest")(numbers).cast<std::array<double, 2>>();
              }};
  const py::gil_scoped_release release;
  return {std::move(group), detail::Seconds{timeout}};
}

/// `done` gets the exception, or None.
Callback callback_for(py::object done) {
  return [held = share(std::move(done))](const std::exception_ptr& error) {
    const py::gil_scoped_acquire gil;
    py::object thrown = py::none();
    try {
      // Only a call through Python translates an exception.
      if (error) py::cpp_function{[&] { std::rethrow_exception(error); }}();
    } catch (const py::error_already_set& translated) {
      thrown = translated.value();
    }
    try {
      (*held)(thrown);
    } catch (py::error_already_set& fault) {
      fault.discard_as_unraisable("a callback of qcomm");
    }
  };
}

void add_errors(py::module_& module) {
  const py::handle error = py::register_exception<Error>(module, "Error", PyExc_RuntimeError);
  py::register_exception<InvalidArgument>(module, "InvalidArgument",
                                          py::make_tuple(error, py::handle{PyExc_ValueError}));
  py::register_exception<Mismatch>(module, "Mismatch", error);
  py::register_exception<DamagedStream>(module, "DamagedStream", error);
  py::register_exception<Timeout>(
      module, "Timeout", py::register_exception<TransportError>(module, "TransportError", error));
}

void add_collectives(py::module_& module) {
  py::class_<Transport>(module, "Transport").def(py::init(&connect));
  py::class_<Stats>(module, "Stats")
      .def_readonly("calls", &Stats::calls)
      .def_readonly("raw_bytes", &Stats::raw_bytes)
      .def_readonly("wire_bytes", &Stats::wire_bytes)
      .def_readonly("codec_seconds", &Stats::codec_seconds)
      .def_readonly("wait_seconds", &Stats::wait_seconds)
      .def_readonly("scratch_bytes", &Stats::scratch_bytes);
  using Holder = std::unique_ptr<Collective, DeleteWithoutGil>;
  py::class_<Collective, Holder>(module, "Collective")
      .def(py::init([](const std::string& stack, const Transport& transport, bool scatters) {
        return Holder{Collective::make(stack, transport, scatters).release()};
      }))
      .def("reduce",
           [](Collective& self, const std::vector<Tensor>& tensors, bool mean, int slot,
              const py::object& done) {
             const Callback callback = done.is_none() ? Callback{} : callback_for(done);
             const py::gil_scoped_release release;
             self.reduce(tensors, mean, slot, callback);
           })
      .def("finish", &Collective::finish, WithoutGil{})
      .def("keeps_state", &Collective::keeps_state)
      .def("describe", &Collective::describe)
      .def("stats", &Collective::stats, WithoutGil{})
      .def("save", [](const Collective& self) { return bytes_from([&] { return self.save(); }); })
      .def(
          "load", [](Collective& self, std::string_view state) { self.load(span_of(state)); },
          WithoutGil{})
      .def(
          "load_all",
          [](Collective& self, const std::vector<std::string_view>& states) {
            std::vector<std::span<const std::byte>> all(states.size());
            std::ranges::transform(states, all.begin(), span_of);
            self.load_all(all);
          },
          WithoutGil{})
      .def("rescale", &Collective::rescale, WithoutGil{});
  module.def("with_residuals", [](std::string_view state, const py::object& change) {
    const auto call = [&](std::int64_t slot, std::uint64_t ranks, std::size_t value_bytes,
                          std::span<const std::byte> array) {
      const py::gil_scoped_acquire gil;
      const py::object result =
          change(slot, ranks, value_bytes,
                 py::bytearray{reinterpret_cast<const char*>(array.data()), array.size()});
      const auto bytes = span_of(result.cast<std::string_view>());
      return Bytes(bytes.begin(), bytes.end());
    };
    return bytes_from([&] { return with_residuals(span_of(state), call); });
  });
}

void add_storage(py::module_& module) {
  const py::class_<Store::Handle> handle{module, "Stored"};
  py::class_<Store>(module, "Store")
      .def(py::init(&Store::make))
      .def("put", &Store::put, WithoutGil{})
      .def("read", &Store::read, WithoutGil{})
      .def("stored_bytes", &Store::stored_bytes, WithoutGil{})
      .def("held_bytes", &Store::held_bytes, WithoutGil{});
  module.def("compress", [](const std::string& stack, const Tensor& tensor,
                            const std::vector<std::size_t>& extents) {
    return bytes_from([&] { return compress(stack, tensor, extents); });
  });
  module.def(
      "decompress",
      [](std::string_view stream, const Tensor& output) { decompress(span_of(stream), output); },
      WithoutGil{});
  module.def(
      "inspect",
      [](std::string_view stream) {
        const StreamInfo info = inspect(span_of(stream));
        std::vector<std::size_t> extents(info.shape.dimensions());
        for (std::size_t d = 0; d < extents.size(); ++d) extents[d] = info.shape.extent(d);
        return std::pair{static_cast<int>(info.type), extents};
      },
      WithoutGil{});
}

void define(py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  add_errors(module);
  py::class_<Tensor>(module, "Tensor")
      .def(py::init(
          [](std::uintptr_t address, int dtype, int device, std::size_t rows, std::size_t columns) {
            return Tensor{address, static_cast<Dtype>(dtype), device, rows, columns};
          }));
  module.def("has_gpu", &has_gpu);
  add_collectives(module);
  add_storage(module);
}

}  // namespace
}  // namespace qcomm::python

PYBIND11_MODULE(_native, module) { qcomm::python::define(module); }  // NOLINT
