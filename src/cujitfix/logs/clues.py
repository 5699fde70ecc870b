"""Guesses the kind of failure from what a sentence is about and what it complains of, in whatever words.

Signatures know the usual messages. This is for a package's own wording, so all that it gives is a guess.
Patterns are matched against one sentence in lower case, with its spaces, and without folders.
"""

from typing import NamedTuple

from cujitfix.logs.signatures.loading_libraries import LIBRARY_NAMES
from cujitfix.logs.signatures.machine import HOST_MEMORY
from cujitfix.logs.signatures.notation import BROKEN


class Clue(NamedTuple):
    code: str
    subject: str
    complaint: str = ""  # must stand near the subject, on either side
    also: str = ""  # must be in the sentence too
    unless: str = ""  # must not be in the line
    wording: str = ""  # a key of `causes.WORDINGS`, if not the code
    advice: bool = False  # read the whole sentence, though it tells the user what to do


def _head(name: str) -> str:
    """The name where it is what the phrase is about: "nvcc", but not "nvcc flags"."""
    follows = (
        "is|was|are|were|not|cannot|could|does|has|in|on|at|from|for|and|or|to|which|that|with|but|found|missing|failed"
        "|must|requires?|required|too|available|detected|installed|version|[a-z]{2,5}n't"
    )
    return rf"(?<![\w-])(?:{name})(?![\w-])(?! (?!(?:{follows})\b)[a-z])"


def _gone(subject: str) -> str:
    """Said of this very thing: not "cuDNN: no algorithm found", nor "could not load the model onto CUDA"."""
    between = (
        r"(?:[\s:,\[\]().-]|\([^()]{0,60}\)|\b(?:is|was|are|were|can|could|does|the|an?|any|some|of|for|in|to|or|system"
        r"|native|component|required|suitable|compatible|shared|dynamic|librar(?:y|ies)|libs?|extern|dll|module|files?"
        r"|path|locations?|setenv|cuda|nvidia|error|environment|variable|version)\b){0,16}"
    )
    none_found = rf"\b(?:no|nor)\b{between}(?:{subject}).{{0,30}}?(?:found|detected|available|installed)"
    return f"(?:{subject}){between}(?:{_GONE})|(?:{_GONE}){between}(?:{subject})|{none_found}"


# Complaints
_NOT = r"(?:\b(?:not|cannot|unable to|fail(?:ed|s|ure)?(?: to)?|error(?: in| while)?)|\b[a-z]{2,6}n't)"
_GONE = (
    rf"{_NOT} (?:(?:be|been|yet|to|\w+ly|find or|found or|seem to) ){{0,2}}(?:f[io]u?nd|locat|load|open|dlopen|preload"
    r"|detect|install|availab|exist|discover|spawn|contain|set\b|(?:on|in) (?:the |your )?\$?path|a valid \w* ?path)\w*"
    r"|missing|unavailable|notfound|no ?such file(?: or directory)?|permission denied"
)
_VERSION = r"(?:version |r|v)?(?<![\d.])\d{1,6}(?:\.(?:\d{1,4}|x)){0,3}"
_OLD = (
    r"too low|\bold(?:er)?\b|outdated|out of date|insufficient|(?:lower|less) than|only supports?|\bat least\b"
    rf"|\bminimum\b|{_VERSION},? (?:or|and) (?:newer|later|higher|above|greater)|(?:<|>=) ?{_VERSION}"
)
_REFUSED = (
    rf"{_NOT} (?:\w+ ){{0,2}}?(?:support|target|compatib|implemented|have|contain|available|recogni[sz]|compiled|built"
    r"|includ|f[io]u?nd|match)|unsupported|incompatible|\bno (?:longer|supported|compatible|compiled)"
    r"|\b(?:wrong|unknown)\b|only (?:enabled|supported)"
)
_NEEDS = r"(?:only support|\b(?:require[sd]?|minimum|needs?)\b)"
_TOO_MUCH = (
    r"exceed|too (?:large|big|much)|insufficient|not enough|\blacks?\b|overflow|(?:requires?|needs?) more|larger than"
    r"|cannot run|(?:requires?d?|needs?|requests?)\b.{0,90}?(?:\bbut\b|limit|available)|\bwhile\b.{0,60}?requires"
)
_STILL_THERE = f"{BROKEN}|source file|no cuda runtime is found, using|cannot (?:enable|read)"

# Subjects. An architecture also names kernels and layouts, and a complaint about "SM90 tiles" is none about the GPU.
_SM = _head(r"\bsm[_ ]?\d\d[\dx]?[af]?(?: (?:gpus?|devices?|arch\w*|targets?|support|kernels?|cubins?|binar\w+|yet))?")
_ARCH = (
    rf"compute ?cap|(?:cuda|device|gpu) capabilit|\b(?:gpu|cuda|device|sm) arch|{_SM}|\bcompute_\d\d|\bsm\b(?! count)"
)
_GENERATION = (
    r"(?:volta|turing|ampere|hopper|blackwell|sm[_ ]?\d\d|capabilit(?:y|ies):? [<>=(a-z ]{0,10}\d|\d\.\d capab)"
)
_COMPILER = r"nvrtc|nvvm|toolchain|toolkit|triton|tileiras|\bcuda \d\d"
_BUILD = r"\b(?:compiled?|built|prebuilt|binary|binaries|fatbin|cubin|kernels?|extension|wheel|installation)\b"
_DRIVER = _head("drivers?(?: (?:version|release|revision|library|api))?(?:'s)?(?: cuda)?")
_DRIVER_CALL = r"\b(?:nvml(?:init|device|system)|cu(?:device|ctx|mem|module|library|link|graph|launch|import))"
_TOOL = _head(
    r"(?:nvcc|ptxas|nvlink|tileiras|nvdisasm)(?:-\w+)?(?:\.exe)?(?: (?:compiler|executable|binary|path))?|cuda compiler"
)
_TOOLKIT = _head("cuda (?:toolkit|installation|path)(?: (?:installation|path|directory))?|cuda_(?:home|path)")
_NVVM = _head(
    r"(?:lib)?nvvm|\w{0,9}libdevice(?:[.\w]{0,16}\.bc)?(?: (?:library|file|directory|path))?|cuda device library"
)
_KIND = "(?: (?:shared|dynamic|runtime|driver|api|sdk|static)){0,3} (?:librar(?:y|ies)|libs?|dlls?)(?: directory)?"
_SUFFIX = r"\.(?:so|dll|dylib|a)[.\d*]{0,12}"
_LIBRARY = _head(
    rf"(?:lib|caffe2_)?(?:{LIBRARY_NAMES}|dnn(?= library)|nvinfer\w{{0,24}}|nvoptix)[\d_]{{0,12}}(?:{_SUFFIX})?"
    rf"(?:{_KIND})?|(?:cuda|gpu){_KIND}|cuda runtime"
)
_DRIVER_FILE = "(?:libcuda|nvcuda|libnvidia-(?:ml|encode))"
_DRIVER_LIBRARY = _head(f"{_DRIVER_FILE}(?:{_SUFFIX})?(?: lib(?:rary)?)?|(?:nvidia|cuda|gpu) drivers?(?:{_KIND})?")
_HEADERS = (
    r"\b(?:cuda|cccl|toolkit)(?: \w+)? (?:headers?|includes?)\b(?: (?:folder|directory))?"
    r"|\bcu(?:da|dnn|rand|blas)\w{0,20}\.h\b"
)
# A line without any of these is about another driver, architecture or library.
CONTEXT = (
    f"cuda|nvidia|gpu|nvcc|nvdisasm|ptx|nvvm|nvenc|optix|triton|tensorrt|nvinfer|tileiras|libdevice|{LIBRARY_NAMES}"
    rf"|{_DRIVER_CALL}|dnn library|shared[ _-]?mem|\bsm[_ :]?\d|\bsm\b|capabilit|compute ?(?:cap|_\d)"
)

# In a sentence, the first that fits wins.
CLUES = [
    Clue("driver-stub", r"libcuda\b|libnvidia-ml", r"\bstub\b"),
    Clue("shared-memory", "shared[ _-]?mem", _TOO_MUCH, unless=f"{HOST_MEMORY}|memory object|psycopg|multiprocessing"),
    Clue("ptx-too-new", r"\bptx\b", "unsupported|not support", also=r"\bdriver\b"),
    Clue("driver-too-old", rf"{_DRIVER_CALL}\w*", _GONE, also="function|symbol|entry point", wording="driver-call",
         unless="named symbol|cuda_error_not_found|warp cuda error"),
    Clue("linker-too-old", _head("(?:lib)?nvjitlink(?: library)?"), _OLD),
    Clue("offline-compiler", _TOOL, _OLD, unless="driver.{0,60}older than"),
    Clue("offline-compiler", _ARCH, _REFUSED, also="nvcc|ptxas", unless=r"supported on \.target"),
    Clue("arch-unsupported", _ARCH, f"{_REFUSED}|requires? sm", also=_COMPILER),
    Clue("arch-unsupported", "rtx|gpu|device", rf"{_NOT} (?:\w+ )?supported by (?:\w+ ){{0,2}}(?:{_COMPILER})"),
    Clue("driver-too-old", _DRIVER, rf"{_OLD}|\bstale\b|not support|is unsupported|is (?:not |in)compatible with",
         unless=r"ignore this|warp cuda error 36|\bok\b"),
    Clue("no-kernel-image", _ARCH, rf"{_REFUSED}|\bbut\b", also=_BUILD),
    Clue("no-kernel-image", _ARCH, _REFUSED, unless=r"\.target", wording="gpu-refused"),
    Clue("no-kernel-image", r"(?<!-)\bgpus?(?: \(.{1,40}\))?,? (?:which )?(?:is )?(?:too old|not (?:yet )?supported)",
         wording="gpu-refused"),
    Clue("no-kernel-image", rf"{_NEEDS}.{{0,70}}?{_GENERATION}|{_GENERATION}.{{0,70}}?\brequired",
         unless=r"requires? cuda (?:toolkit |version )?(?:>= ?)?\d|\.target", wording="gpu-refused"),
    Clue("nvvm-not-found", _gone(_NVVM)),
    Clue("header-not-found", _gone(_HEADERS)),
    Clue("header-mismatch", _HEADERS, "mismatch|incompatible", unless="driver"),
    Clue("duplicate-packages", r"\bmultiple (?:\w+ ){0,2}(?:lib)?cudart", "found|loaded", wording="duplicate-builds"),
    Clue("offline-compiler", _gone(_TOOL)),
    Clue("offline-compiler", f"{_NOT} (?:determine|get|parse) (?:the )?(?:nvcc|ptxas) version"),
    Clue("library-not-found", _gone(_DRIVER_LIBRARY), wording="no-driver",
         unless=f"{_STILL_THERE}|warp cuda error|or failed to initialize"),
    Clue("library-not-found", _gone(_LIBRARY), unless=_STILL_THERE),
    # A file's name says enough, though other words stand between.
    Clue("library-not-found", _DRIVER_FILE + _SUFFIX, _GONE, unless=f"{_STILL_THERE}|warp cuda error",
         wording="no-driver"),
    Clue("library-not-found", rf"(?:{LIBRARY_NAMES})[\d_.]{{0,12}}\.(?:so|dll|dylib)\b", _GONE, unless=_STILL_THERE),
    Clue("offline-compiler", _gone(_TOOLKIT)),
    Clue("offline-compiler", rf"\b(?:requires?|needs?|expected|only support(?:s|ed on)?) (?:a |at least )?cuda"
         rf"(?: toolkit)? (?:>= ?)?{_VERSION}", wording="old-cuda"),
    Clue("offline-compiler", f"{_NOT} (?:find|locate) cuda(?:$|,| on)"),
    Clue("library-not-found", rf"{_NOT} load cuda(?:$|[,:])|\bcuda is not linked", unless=_STILL_THERE),
    Clue("library-not-found", _head("(?:loading|load|open|find) (?:dynamic |shared )?library"), _NOT, also="cuda|gpu",
         unless=_STILL_THERE),
    Clue("driver-too-old", _DRIVER, r"\b(?:updat|upgrad)(?:e|ing)\b", also="nvidia|cuda|gpu", unless="ignore this",
         advice=True),
]  # fmt: skip
