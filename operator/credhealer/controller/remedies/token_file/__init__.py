"""The token file: a `tokenFile` in the Secret, called its link, which an agent beside each consumer keeps
fresh."""

from credhealer.controller.remedies.token_file.remedy import TokenFile

REMEDY = TokenFile
