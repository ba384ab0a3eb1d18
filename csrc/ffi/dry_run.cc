#include "ffi/dry_run.h"

#include <deque>
#include <stdexcept>

namespace jrx {
namespace {

XLA_FFI_DataType type_named(const std::string& name) {
  static const std::map<std::string, ffi::DataType> types = {
      {"bool", ffi::PRED},   {"int8", ffi::S8},       {"int16", ffi::S16},
      {"int32", ffi::S32},   {"int64", ffi::S64},     {"uint8", ffi::U8},
      {"uint16", ffi::U16},  {"uint32", ffi::U32},    {"uint64", ffi::U64},
      {"float16", ffi::F16}, {"bfloat16", ffi::BF16}, {"float32", ffi::F32},
      {"float64", ffi::F64}, {"complex64", ffi::C64}, {"complex128", ffi::C128}};
  const auto found = types.find(name);
  if (found == types.end()) throw std::invalid_argument("no kernel reads " + name);
  return static_cast<XLA_FFI_DataType>(found->second);
}

// Each gets an address of its own, so that none overlaps another.
class Buffers {
 public:
  std::vector<void*> add(std::vector<CallTypes::Array>& arrays) {
    std::vector<void*> added;
    for (auto& [type, shape] : arrays) {
      void* const address = reinterpret_cast<void*>((buffers_.size() + 1) * kMaxBufferBytes);
      added.push_back(&buffers_.emplace_back(
          XLA_FFI_Buffer{XLA_FFI_Buffer_STRUCT_SIZE, nullptr, type_named(type), address,
                         static_cast<int64_t>(shape.size()), shape.data()}));
    }
    return added;
  }

 private:
  std::deque<XLA_FFI_Buffer> buffers_;
};

// In the order of their names, as XLA passes them.
class Attributes {
 public:
  explicit Attributes(std::map<std::string, CallTypes::Attribute>& attributes) {
    for (auto& [name, value] : attributes) {
      names_.push_back(&texts_.emplace_back(XLA_FFI_ByteSpan{name.data(), name.size()}));
      std::visit([this](auto& each) { add(each); }, value);
    }
  }

  XLA_FFI_Attrs list() {
    return {XLA_FFI_Attrs_STRUCT_SIZE,
            nullptr,
            static_cast<int64_t>(types_.size()),
            types_.data(),
            names_.data(),
            values_.data()};
  }

 private:
  void add(bool& x) { add(XLA_FFI_AttrType_SCALAR, scalars_, {XLA_FFI_DataType_PRED, &x}); }
  void add(int64_t& x) { add(XLA_FFI_AttrType_SCALAR, scalars_, {XLA_FFI_DataType_S64, &x}); }
  void add(std::string& x) { add(XLA_FFI_AttrType_STRING, texts_, {x.data(), x.size()}); }
  void add(std::vector<int64_t>& x) {
    add(XLA_FFI_AttrType_ARRAY, arrays_, {XLA_FFI_DataType_S64, x.size(), x.data()});
  }

  template <class Value>
  void add(XLA_FFI_AttrType type, std::deque<Value>& store, Value value) {
    types_.push_back(type);
    values_.push_back(&store.emplace_back(value));
  }

  std::deque<XLA_FFI_ByteSpan> texts_;
  std::deque<XLA_FFI_Scalar> scalars_;
  std::deque<XLA_FFI_Array> arrays_;
  std::vector<XLA_FFI_AttrType> types_;
  std::vector<XLA_FFI_ByteSpan*> names_;
  std::vector<void*> values_;
};

}  // namespace

void dry_run(const ffi::Ffi& handler, CallTypes call) {
  Buffers buffers;
  std::vector<void*> operands = buffers.add(call.operands), results = buffers.add(call.results);
  std::vector<XLA_FFI_ArgType> operand_kinds(operands.size(), XLA_FFI_ArgType_BUFFER);
  std::vector<XLA_FFI_RetType> result_kinds(results.size(), XLA_FFI_RetType_BUFFER);
  Attributes attributes(call.attributes);

  XLA_FFI_Api api{};  // XLA is not on the stack, so an error may be thrown
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* error) -> XLA_FFI_Error* {
    throw std::invalid_argument(error->message);
  };
  XLA_FFI_CallFrame frame{};
  frame.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE;
  frame.api = &api;
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  frame.args = {XLA_FFI_Args_STRUCT_SIZE, nullptr, static_cast<int64_t>(operands.size()),
                operand_kinds.data(), operands.data()};
  frame.rets = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, static_cast<int64_t>(results.size()),
                result_kinds.data(), results.data()};
  frame.attrs = attributes.list();
  handler.Call(&frame);
}

}  // namespace jrx
