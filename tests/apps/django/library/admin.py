from django.contrib import admin

from .models import Author, Book, Topic

admin.site.register([Author, Topic])


@admin.register(Book)
class BookAdmin(admin.ModelAdmin):
    list_display = ["title", "author", "binding", "published", "in_print"]
    list_filter = ["binding", "in_print"]
    search_fields = ["title"]
    filter_horizontal = ["topics"]
    ordering = ["title"]
    actions = ["withdraw"]

    @admin.action(description="Take out of print")
    def withdraw(self, request, books):
        self.message_user(request, f"Took {books.update(in_print=False)} out of print.")
