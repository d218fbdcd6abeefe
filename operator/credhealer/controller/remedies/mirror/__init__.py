"""The mirror: a copy of the Secret without the link, for pods that mount it and readers that reject a
link."""

from credhealer.controller.remedies.mirror.remedy import Mirror

REMEDY = Mirror
