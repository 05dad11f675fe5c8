"""Whether a heartbeat's answer only says that there is nothing to say."""

import re

_NOTHING = re.compile(
    r"(there (is|s) |i have )?nothing( new| else| further)? to report"
    r"( today| (right |for )?now| (at )?this (time|round))?|heartbeat ok"
    r"|(目前|本轮|今天)?(无事可报|(暂?没有|暂?无)(什么)?(新的?)?(需要|可以?|要|值得)?(汇报|报告)的?(内容|事项|事情?)?)"
)
_ALL_IS_WELL = re.compile(
    r"(all|everything|(all |the )?goals)( is| are| looks?)?"
    r" (checked|on track|fine|good|well|quiet|unchanged)"
    r"|(i )?checked( everything| (all|the) goals)?|no (changes?|news|updates?)|nothing new|ok"
    r"|一切正常|(所有)?目标(都|均)?(进展)?(正常|顺利)|(没有|暂?无)新?的?(变化|进展|更新)|已检查|检查完毕"
)


def says_nothing(answer: str) -> bool:
    """Tell whether every clause is a known way to say nothing. Any other may be news."""
    clauses = re.split(r"[.,;:!\n—。，；：！]", answer.lower())
    words = (" ".join(re.findall(r"[^\W_]+", clause)) for clause in clauses)
    rest = [each for each in words if each and not _ALL_IS_WELL.fullmatch(each)]
    return bool(rest) and all(map(_NOTHING.fullmatch, rest))
